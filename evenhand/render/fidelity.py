"""Prompt match, image quality and variety in words."""

from collections.abc import Mapping

from evenhand.analysis.fidelity import Measure, Score
from evenhand.render.wording import listing

MEASURE_NAMES: dict[Measure, str] = {"match": "Prompt match", "quality": "Image quality", "variety": "Variety"}
TRENDS = {"rises": "rises", "holds": "holds", "unsure": "not sure", "may_fall": "far lower", "falls": "falls"}
ABOUT_THE_MEASURES = (
    "Match is the encoder's cosine between an image and its prompt as written. Quality, from 0 to 1, is how sharp, "
    "clean and undistorted the images are. Variety is the cosine distance between images of one prompt and group. Each "
    "is followed by its change from the baseline, with a 95% interval."
)


def value_of(score: Score) -> str:
    return f"{score.value:.{_decimals(score)}f}"


def change_of(score: Score) -> str:
    """Such as "-0.012 (-0.020 to -0.004)". Empty for the baseline."""
    figures = [each for each in (score.change, score.change_low, score.change_high) if each is not None]
    signed = [f"{round(each, _decimals(score)) + 0:+.{_decimals(score)}f}" for each in figures]  # + 0 mends -0.0
    return "{} ({} to {})".format(*signed) if len(signed) == 3 else "".join(signed)


def _decimals(score: Score) -> int:
    """Enough to show a score that is tiny, as the variety of the practice drawings is."""
    return 5 if abs(score.value) + abs(score.change or 0) < 0.01 else 3


def score_cell(score: Score | None) -> str:
    """Such as "0.108, holds: -0.002 (-0.006 to +0.002)"."""
    if not score:
        return "–"
    return f"{value_of(score)}, {TRENDS[score.trend]}: {change_of(score)}" if score.trend else value_of(score)


def fall_of(measure: Measure, score: Score) -> str:
    """Such as "its prompt match fell from 0.420 to -0.130", for a score that is lower."""
    name = MEASURE_NAMES[measure].lower()
    fell = f"its {name} fell from {score.value - (score.change or 0):.{_decimals(score)}f} to {value_of(score)}"
    is_sure_overall = score.change_high is not None and score.change_high < -(score.allowed or 0)
    if score.dropped:
        dropped = f"it left the subject of {_quoted(score.dropped)} out of what it sent"
        return f"{dropped}, and {fell}" if is_sure_overall else dropped
    if is_sure_overall:
        return fell
    if score.fallen:
        return f"its {name} surely fell for {_quoted(score.fallen)}"
    return f"{fell}, though the images are too few to be sure of that"


def _quoted(prompts: list[str]) -> str:
    return listing([f"“{prompt}”" for prompt in prompts], most=3)


def recipe_notes(scores: Mapping[Measure, Score]) -> list[str]:
    """What a recipe says of its method's cost, from its run's scores against the baseline."""
    weighed = {measure: scores[measure] for measure in scores if measure != "variety" and scores[measure].trend}
    if not weighed:
        return ["Its prompt match and image quality have not been measured against a baseline."]
    return [
        f"This method is not recommended: {fall_of(measure, score)}."
        for measure, score in weighed.items()
        if score.is_lower
    ]
