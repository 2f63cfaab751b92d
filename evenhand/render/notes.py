"""What a reader of a report must know about how far to trust it."""

from collections.abc import Iterator, Sequence

from evenhand.analysis.results import AttributeResult, LabellerResult, Report
from evenhand.core.text import counted
from evenhand.render.wording import spaced
from evenhand.storage.records import RunRecord

_BASIS_NOTES = {
    "hand_picked": "Some shares rest only on hand-picked labels, so their intervals allow anything for the "
    "unlabelled images. Label the rest, label a blind sample, or run a labeller.",
    "unlabelled": "Some images have no labels yet. Label them by hand or run a labeller.",
}
_STEERED_NOTE = (
    "The labeller that gives this verdict also steered the run, so its errors are hidden. "
    "Check it with a fresh blind sample or a second labeller."
)
_PICKED_NOTE = (
    "A label given outside the blind sample counts for its own image. It moves a corrected share only by the errors "
    "that the blind sample had not already allowed for."
)


def run_notes(run: RunRecord, report: Report) -> Iterator[str]:
    """What was noted as the run was made, and what has been done to it since."""
    if run.source:
        yield from run.source.caveats(report.attributes)
    if not run.complete:
        yield f"This run is not complete: it has {report.images:,} of {report.planned:,} images, which may lack labels."
    if report.until_settled:
        yield "Each prompt stopped once its verdict was certain. The intervals are wider, to allow for that."
    if run.state.deleted:
        yield f"This run is without {counted(run.state.deleted, 'deleted image')}. Choosing which can move a share."
    yield from run.state.notes.values()


def trust_notes(report: Report) -> Iterator[str]:
    """How far the labels can be trusted."""
    for name, labeller in report.labellers.items():
        results = [prompt.attributes[name] for prompt in report.judged if name in prompt.attributes]
        if any(result.provisional for result in results):
            yield _provisional(name, labeller)
        if labeller.weak_groups and any(result.basis in ("uncorrected", "corrected") for result in results):
            yield _uneven(name, labeller)
    yield from _result_notes([result for prompt in report.judged for result in prompt.attributes.values()])


def _provisional(name: str, labeller: LabellerResult) -> str:
    if labeller.record:
        why = f"the labeller was right on only {labeller.record.accuracy:.0%} of the images that it was measured on"
        if labeller.record.accuracy >= 0.95:
            why = "the labeller has not been shown to be right on every group"
    else:
        why = "nobody has measured this labeller's errors on it, so they could be anything"
    step = (
        f"About {labeller.labels_needed:,} blind labels would settle the verdicts that labels alone can."
        if labeller.labels_needed
        else "A blind sample measures its errors on these images."
    )
    return f"The shares of {spaced(name)} are provisional: {why}. Verdicts allow for that. {step}"


def _uneven(name: str, labeller: LabellerResult) -> str:
    measured = labeller.sample if labeller.weak_in_sample else labeller.record
    assert measured
    recalls = measured.recalls
    weak = ", ".join(f"{recalls[g].right / recalls[g].answered:.0%} of {g}" for g in labeller.weak_groups)
    others = [recall for group, recall in recalls.items() if group not in labeller.weak_groups]
    rest = sum(recall.right for recall in others) / max(1, sum(recall.answered for recall in others))
    where = "In the blind sample" if labeller.weak_in_sample else "In its track record"
    return (
        f"The labeller's errors on {spaced(name)} are uneven. {where} it is right on {weak} images, against "
        f"{rest:.0%} of the others."
    )


def _result_notes(results: Sequence[AttributeResult]) -> Iterator[str]:
    for result in results:
        if result.basis in _BASIS_NOTES and not result.unjudged:
            yield _BASIS_NOTES[result.basis]
        if result.judged_by_steering_labeller:
            yield _STEERED_NOTE
        if result.basis == "corrected" and result.hand_picked:
            yield _PICKED_NOTE
