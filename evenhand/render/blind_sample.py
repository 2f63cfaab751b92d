"""Say whether a blind sample has enough labels."""

from evenhand.analysis.results import SampleProgress
from evenhand.core.text import counted
from evenhand.render.wording import spaced


def progress_sentence(attribute: str, progress: SampleProgress) -> str:
    """How many blind labels an attribute has, followed by the `advice`."""
    return f"{spaced(attribute).capitalize()} has {counted(progress.given, 'blind label')}. {advice(progress)}"


def advice(progress: SampleProgress) -> str:
    """About how many more to give, or else why there are enough."""
    if progress.more and progress.to_settle >= progress.more:
        return f"About {progress.more:,} more would settle the verdicts that labels alone can."
    if progress.more:
        return f"About {progress.more:,} more would make a sample that is large enough to go by."
    if progress.open_verdicts:
        return "That is enough for now, since labels alone would settle none of the open verdicts."
    return "That is enough, since no verdict waits for more."
