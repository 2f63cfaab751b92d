"""Gather each rater's progress and agreement from a study's labels."""

from collections import Counter

from evenhand.analysis.raters import Question, RaterStanding, matches, matches_with_the_rest
from evenhand.core.perception.labels import UNCLEAR
from evenhand.storage.workspace import Workspace


def standings(workspace: Workspace, study_id: int) -> list[RaterStanding]:
    """Everyone who has labelled a study or has been invited to, the earliest first."""
    raters = workspace.raters.of_study(study_id)
    answers: dict[str, dict[Question, str]] = {rater.name: {} for rater in raters}
    blind = set()
    for label in workspace.labels.human_of_study(study_id, left_out=True):
        answers.setdefault(label.rater, {})[label.subject, label.attribute] = label.value
        if label.blind:
            blind.add((label.rater, label.subject, label.attribute))
    with_raters = matches_with_the_rest(answers, [rater.name for rater in raters if rater.left_out])
    by_machine = _latest_machine_labels(
        workspace, study_id, {subject for own in answers.values() for subject, _ in own}
    )
    dealt = set(workspace.invitations.asked(study_id))
    blind_labels, asked, answered = (Counter(name for name, _, _ in each) for each in (blind, dealt, dealt & blind))
    ways = workspace.labels.ways(study_id)
    return [
        RaterStanding(
            name=rater.name,
            labels=rater.labels,
            blind=blind_labels[rater.name],
            unclear=list(answers[rater.name].values()).count(UNCLEAR),
            ways={way: count for name, way, count in ways if name == rater.name},
            asked=asked[rater.name],
            answered=answered[rater.name],
            links=rater.links,
            with_raters=with_raters[rater.name],
            with_labeller=matches(answers[rater.name], by_machine),
            left_out=rater.left_out,
        )
        for rater in raters
    ]


def _latest_machine_labels(workspace: Workspace, study_id: int, subjects: set[int]) -> dict[Question, str]:
    """Those of labellers that learn are passed over, since they learned from these very raters."""
    labellings = {id: done for run in workspace.runs.of_study(study_id) for id, done in run.state.labellings.items()}
    recency = {id: place for place, (id, done) in enumerate(labellings.items()) if not done.labeller.learns}
    labels = [label for label in workspace.labels.machine_of(list(subjects)) if label.labeller in recency]
    labels.sort(key=lambda label: recency[label.labeller])
    return {(label.subject, label.attribute): label.value for label in labels}
