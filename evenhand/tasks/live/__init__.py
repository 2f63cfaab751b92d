"""Watch a gateway: take in its log and its sample, report on them, and correct its recipe.

Each recipe's sample goes into ordinary runs, one for each `Part` of its traffic, so that it is labelled, judged and
exported as any images are. `evenhand.tasks.traffic` keeps the rest, and `expiry` deletes an image when its time is up.
"""

from evenhand.tasks.live.intake import TakeIn, TakenIn

__all__ = ["TakeIn", "TakenIn"]
