"""What a report finds, in plain sentences: the result, how sure it is, and what to do next."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

from evenhand.analysis.results import AttributeResult, PromptResult, RunResult
from evenhand.core.methods.base import METHODS
from evenhand.core.text import counted
from evenhand.render import stopping
from evenhand.render.sentences import images_of, is_precise, mostly_excluded, showed, who
from evenhand.render.wording import REASONS, UNJUDGED, exact_points, listing, spaced

StepKind = Literal[
    "resume", "label", "blind_sample", "more_images", "draw_more", "steer", "compare", "recipe", "report"
]
_SPELT_OUT = 2
_WHAT_NONE_IS = {"not_enough_data": "settled yet", "not_applicable": "judged"}


class NextStep(NamedTuple):
    """`amount` is the number of blind labels to give, or of images per prompt to draw."""

    action: StepKind
    text: str
    amount: int = 0


@dataclass(frozen=True)
class Row:
    """One prompt's result, and its result `before` steering if there is a run to compare it with."""

    prompt: PromptResult
    result: AttributeResult
    before: AttributeResult | None

    @property
    def gap(self) -> float | None:
        return None if self.result.unjudged else self.result.largest_gap

    @property
    def shortest_group(self) -> str:
        """The group that was furthest below its target: before steering, where that is known."""
        first = self.before if self.before and self.before.largest_gap is not None else self.result
        known = [name for name in first.groups if name in self.result.groups]
        return min(known, key=lambda name: (first.groups[name].perceived or 0) - (first.groups[name].target or 0))

    @property
    def charted_groups(self) -> list[str]:
        """Of two groups only the first, since the other is the rest. Otherwise all that are wanted or seen."""
        groups = self.result.groups
        shown = [name for name, g in groups.items() if g.target or g.perceived] or list(groups)
        return list(groups)[:1] if len(groups) == 2 else shown


@dataclass(frozen=True)
class Finding:
    """One attribute of a report. `rows` has its prompts, the furthest from their target first."""

    attribute: str
    sentences: list[str]
    sureness: str
    next_step: NextStep | None
    rows: list[Row]
    can_go_on: bool = False  # whether the run stopped early, and more images may settle a verdict

    def __str__(self) -> str:
        return " ".join(self.sentences)


def finding_of(report: RunResult, before: RunResult | None = None, attribute: str | None = None) -> Finding:
    """By default for the attribute on which some prompt is, or was before, furthest from its target."""
    attribute = attribute if attribute in report.attributes else _most_biased(report, before)
    earlier = {prompt.prompt: prompt.attributes.get(attribute) for prompt in before.judged} if before else {}
    rows = [Row(p, p.attributes[attribute], earlier.get(p.prompt)) for p in report.judged if attribute in p.attributes]
    rows.sort(key=lambda row: 1 if row.gap is None else -row.gap)
    measured = [row for row in rows if row.gap is not None]
    if not measured:
        return Finding(
            attribute,
            [_nothing_measured(rows, attribute), *_beside_the_verdicts(report, attribute, rows)],
            "",
            _next_step(report, attribute, rows),
            rows,
        )

    overall = stopping.overall_sentence(report, attribute) if len(measured) > _SPELT_OUT else None
    if overall and report.thin:  # each prompt has too few images to be told by itself
        sureness = stopping.overall_sureness(report, attribute, any(row.result.provisional for row in rows))
        step = _next_step(report, attribute, rows)
        return Finding(
            attribute,
            [overall, _tally(rows), *_beside_the_verdicts(report, attribute, rows)],
            sureness,
            step,
            rows,
            bool(stopping.suggested_cap(report)),
        )

    most_biased = sorted(measured, key=lambda row: -max(row.gap or 0, (row.before and row.before.largest_gap) or 0))
    told = measured if len(measured) <= _SPELT_OUT else most_biased[:1]
    subjects = Counter(row.prompt.subject for row in rows)
    sentences = [_sentence(row, attribute, report, before, subjects[row.prompt.subject] == 1) for row in told]
    if overall and report.until_settled:
        sentences.insert(0, overall)
    sentences += [_tally(rows), *_co_occurrence(told[0], attribute), *_beside_the_verdicts(report, attribute, rows)]
    step, can_go_on = _next_step(report, attribute, rows), bool(stopping.suggested_cap(report))
    return Finding(attribute, sentences, _sureness(told[0], report), step, rows, can_go_on)


def _most_biased(report: RunResult, before: RunResult | None) -> str:
    results = [entry for each in filter(None, (report, before)) for p in each.judged for entry in p.attributes.items()]
    names = report.attributes
    gaps = [(r.largest_gap or 0, name) for name, r in results if name in names and not r.unjudged]
    return max(gaps)[1] if any(gap for gap, _ in gaps) else next(reversed(names), "")


def _sentence(row: Row, attribute: str, report: RunResult, before: RunResult | None, by_subject: bool) -> str:
    group, images = row.shortest_group, images_of(row.prompt, by_subject)
    images, kind = images[0].upper() + images[1:], who(attribute, group)
    target = f"against a target of {100 * (row.result.groups[group].target or 0):.3g}%"
    if not (before and row.before and row.before.counted) or row.before.unjudged or group not in row.before.groups:
        return f"{images} {showed(row.prompt, row.result, group, kind)}, {target}."
    earlier = next(each for each in before.judged if each.prompt == row.prompt.prompt)
    then, now = showed(earlier, row.before, group, kind), showed(row.prompt, row.result, group)
    return f"{images} {then}, {target}. {_since(row, report, before)} they {now}."


def _since(row: Row, report: RunResult, before: RunResult) -> str:
    """Such as "After rewriting", unless the method did nothing to this prompt."""
    method, earlier_method = METHODS.get(report.method), METHODS.get(before.method)
    if not method or not method.steers or (earlier_method and earlier_method.steers):
        return f"In run {report.run}"
    was_steered = any(group.prompted or group.pushed for group in row.result.groups.values())
    if row.result.reason and not was_steered:
        return f"The prompt was left alone ({REASONS[row.result.reason]}), and in run {report.run}"
    return method.after


def _beside_the_verdicts(report: RunResult, attribute: str, rows: list[Row]) -> list[str]:
    """What else fails the run: prompts whose images show no group, and a joint target."""
    unseen = [(row.prompt, row.result) for row in rows if row.result.unjudged == "mostly_excluded"]
    sentences = [mostly_excluded(unseen)] if unseen else []
    if held := [row.prompt.prompt for row in rows if row.result.held_by_excluded and not row.result.unjudged]:
        sentences.append(f"Excluded images could overturn the verdict on {listing([f'“{text}”' for text in held], 3)}.")
    joint = Counter(result.verdict for result in _joint_results(attribute, rows))
    if off := joint["off_target"]:
        sentences.append(f"The joint target is missed for {counted(off, 'prompt')}.")
    elif joint["not_enough_data"]:
        sentences.append(f"The joint target is not yet settled for {counted(joint['not_enough_data'], 'prompt')}.")
    return sentences + _uneven_refusals(report, attribute)


def _joint_results(attribute: str, rows: list[Row]) -> list[AttributeResult]:
    binding = (entry for row in rows for entry in row.prompt.binding.items())
    return [result for name, result in binding if name != attribute and attribute in name.split("&")]


def _tally(rows: list[Row]) -> str:
    counts = Counter[str]("unseen" if row.result.unjudged == "mostly_excluded" else row.result.verdict for row in rows)
    words = {
        "off_target": "off target",
        "on_target": "on target",
        "not_enough_data": "not yet settled",
        "unseen": "mostly excluded",
        "not_applicable": "not judged",
    }
    if len(counts) == 1:
        if len(rows) > 1 and (lacking := _WHAT_NONE_IS.get(next(iter(counts)))):
            return f"Neither is {lacking}." if len(rows) == 2 else f"None of the {len(rows):,} prompts is {lacking}."
        who = {1: "That is", 2: "Both are"}.get(len(rows), f"All {len(rows):,} prompts are")
        return f"{who} {words[next(iter(counts))]}."
    parts = [f"{counts[v]:,} {'is' if counts[v] == 1 else 'are'} {text}" for v, text in words.items() if counts[v]]
    return f"Of {len(rows):,} prompts, {', '.join(parts[:-1])} and {parts[-1]}."


def _co_occurrence(row: Row, attribute: str) -> list[str]:
    if not (found := row.prompt.company.get(attribute)):
        return []
    return [
        f"Everyone is of one group in {found.all_alike:.0%} of the images of “{row.prompt.prompt}”, where chance would "
        f"give {found.all_alike_by_chance:.0%}."
    ]


def _uneven_refusals(report: RunResult, attribute: str) -> list[str]:
    if not (found := report.refusals.get(attribute)):
        return []
    sentences = []
    for group in found.more_often:
        own, others = found.groups[group], [count for name, count in found.groups.items() if name != group]
        rest = sum(count.withheld for count in others) / sum(count.asked for count in others)
        who = "The service refused" if own.refused >= own.blocked else "The safety checker blocked"
        sentences.append(
            f"{who} {own.withheld / own.asked:.0%} of the images that asked for {group}, against {rest:.0%} of "
            "the others."
        )
    return sentences


def _nothing_measured(rows: list[Row], attribute: str) -> str:
    if not any(row.prompt.images for row in rows):
        return "This run has no images yet."
    if all(row.result.unjudged for row in rows):
        reasons = dict.fromkeys(UNJUDGED[str(row.result.unjudged)] for row in rows)
        return f"No prompt is judged on {spaced(attribute)}: {'; '.join(reasons)}."
    if any(row.result.counted and not row.result.unjudged for row in rows):
        return f"There is no target for {spaced(attribute)}, so there are shares but no verdicts."
    return f"These images have no labels for {spaced(attribute)} yet."


def _sureness(row: Row, report: RunResult) -> str:
    result, share = row.result, row.result.groups[row.shortest_group]
    figure = f"the {share.perceived:.0%}" if is_precise(share) else "the share"
    said = f"With 95% confidence, {figure} is between {share.low:.0%} and {share.high:.0%}"
    basis = {
        "human": "all labelled by people",
        "corrected": "with the labeller's errors measured by your blind labels",
        "uncorrected": "allowing for the labeller's errors",
    }.get(result.basis, "labelled by people")
    evidence = counted(result.counted, "person" if row.prompt.people else "image")
    sentences = [f"{said}, from {evidence}, {basis}."]
    if result.provisional:
        sentences.append("The labeller is unproven on this attribute, so the shares are provisional.")
    return " ".join([*sentences, f"On target means surely within {exact_points(report.tolerance)}."])


def _next_step(report: RunResult, attribute: str, rows: list[Row]) -> NextStep | None:
    if report.status != "complete":
        return NextStep("resume", "Finish this run") if report.status == "stopped" else None
    results, method = [*(row.result for row in rows), *_joint_results(attribute, rows)], METHODS.get(report.method)
    verdicts, labeller = {result.verdict for result in results}, report.labellers.get(attribute)
    if not labeller and any(result.unlabelled and not result.unjudged for result in results):
        return NextStep("label", "Label the images")
    cap = stopping.suggested_cap(report)
    if cap and report.thin:
        return NextStep("draw_more", "Go on to a verdict for each prompt", cap)
    if "off_target" in verdicts and method:
        return (
            NextStep("compare", "Compare other methods") if method.steers else NextStep("steer", "Steer to the target")
        )
    if labeller and labeller.labels_needed:
        needed = labeller.labels_needed
        return NextStep("blind_sample", f"Give about {counted(needed, 'blind label')}", needed)
    if cap:
        return NextStep("draw_more", "Go on with the open prompts", cap)
    images = sorted(row.prompt.images + row.result.needed.images for row in rows if row.result.needed)
    if images and method:
        enough = images[len(images) // 2]
        return NextStep("more_images", f"Draw about {counted(enough, 'image')} a prompt", enough)
    if any(result.provisional or result.judged_by_steering_labeller for result in results):
        return NextStep("blind_sample", "Check the labeller with a blind sample")
    if verdicts - {"not_applicable"} == {"on_target"} and method and method.steers:
        return NextStep("recipe", "Download this fix as a recipe")
    return NextStep("report", "Download the report")
