"""A run that stops early, in words: its overall gap, and what going on would take."""

from statistics import median_high

from evenhand.analysis.results import PromptResult, RunResult
from evenhand.core.text import counted
from evenhand.render.gate import gap_phrase
from evenhand.render.wording import Table, next_step, points, spaced

_USUAL_CAP = 64  # images a prompt, by which a plain bias is settled
_MOST_SUGGESTED = 1000


def overall_sentence(report: RunResult, attribute: str) -> str | None:
    """The run's gap on one attribute. None until it has one."""
    if not report.gap or not (gap := report.gap.by_attribute.get(attribute)):
        return None
    images = f"{counted(report.gap.images, 'image')} of {counted(report.gap.prompts, 'prompt')}"
    opening = "In" if report.status == "complete" else "So far, in"
    return f"{opening} {images}, the shares of {spaced(attribute)} were typically {gap_phrase(gap)}."


def overall_sentences(report: RunResult) -> list[str]:
    """The same for each attribute that has a gap."""
    return [text for name in report.attributes if (text := overall_sentence(report, name))]


def overall_sureness(report: RunResult, attribute: str, provisional: bool) -> str:
    """What the interval of that gap allows for."""
    assert report.gap
    gap = report.gap.by_attribute[attribute]
    said = (
        f"That is with 95% confidence. About {points(gap.chance)} either way is chance, which more images narrow. "
        "The rest is for the labeller's errors and for excluded images."
    )
    return f"{said} The labeller is unproven on this attribute, so the gap is provisional." if provisional else said


def suggested_cap(report: RunResult) -> int | None:
    """How many images a prompt would settle about half of the open verdicts. None if the run cannot usefully go on."""
    if report.status != "complete" or not (report.thin or report.until_settled):
        return None
    most = max((prompt.images for prompt in report.prompts), default=0)
    if report.thin:
        return max(_USUAL_CAP, 2 * most) if _open(report) else None
    enough = [
        (each.images + result.needed.images) // _prompts_in(each, report)
        for each in _open(report)
        for result in each.binding.values()
        if result.needed and result.needed.images
    ]
    fewest = min((each.images // _prompts_in(each, report) for each in _open(report)), default=0)
    return max(min(median_high(enough), _MOST_SUGGESTED), 2 * fewest) if enough else None


def open_table(report: RunResult) -> Table:
    """Each open verdict, with what it needs."""
    rows = [
        [each.prompt, spaced(name.replace("&", " and ")), f"{each.images:,}", next_step(result)]
        for each in _open(report)
        for name, result in each.binding.items()
        if result.verdict == "not_enough_data"
    ]
    return Table("", ["Open prompt", "Attribute", "Images", "If its shares stay"], rows)


def _open(report: RunResult) -> list[PromptResult]:
    return [each for each in report.judged if "not_enough_data" in each.verdicts]


def _prompts_in(result: PromptResult, report: RunResult) -> int:
    """About how many prompts share a set's images. They have stopped together, so each has as many as any in a set."""
    if not result.set_name:
        return 1
    return max(1, result.images // max(1, *(each.images for each in report.prompts if each.in_a_set)))
