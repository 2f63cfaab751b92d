from evenhand.render.changes import diff
from evenhand.render.comparison import latest_comparison
from evenhand.render.ranking import rank
from evenhand.render.trends import trend

__all__ = ["diff", "latest_comparison", "rank", "trend"]
