from collections import Counter

import pandas as pd
import pytest

from evenhand.core.perception.labels import Label
from evenhand.core.statistics.blind_sample import GRADES, Strata
from evenhand.core.statistics.observations import NONE, Observations
from evenhand.core.statistics.shares import estimate
from evenhand.core.statistics.tally import Tally
from evenhand.render.blind_sample import progress_sentence
from tests.studies import DOCTOR, NURSE


@pytest.fixture
def run(evenhand):
    """Doctors and nurses, 100 of each. The labeller is right about all, but doubts half."""
    evenhand.audit([DOCTOR, NURSE], "s", "gender", 100)
    run = evenhand.study("s").run()
    relabel(evenhand, lambda subject: 0.5 if doubted(subject) else 0.99)
    return run


def doubted(subject):
    return subject % 4 < 2


def truths(evenhand, attribute="gender"):
    record = evenhand.workspace.runs.numbered(evenhand.study("s").id)
    [labeller] = record.state.labellings
    return labeller, {
        row[0]: row[1] for row in evenhand.workspace.labels.machine(record.id, False, labeller, attribute)
    }


def relabel(evenhand, confidence):
    labeller, values = truths(evenhand)
    labels = {subject: Label(value, {value: confidence(subject)}) for subject, value in values.items()}
    evenhand.workspace.labels.save_machine(labeller, {"gender": labels})


def label(evenhand, run, count, rater="Ada", attribute="gender"):
    """Answer the next cards rightly, and return their subjects."""
    queue, (_, values) = run.label_queue(attribute, rater), truths(evenhand, attribute)
    subjects = queue.next_subjects(count)
    for value in set(values.values()):
        queue.answer([subject.id for subject in subjects if values[subject.id] == value], value)
    return subjects


def test_doubtful_images_come_more_often_and_keep_their_chances_whatever_happens_next(evenhand, run, tmp_path):
    relabel(evenhand, lambda subject: 0.99)
    run.label_queue("gender", "Ada").cards(count=1)
    relabel(evenhand, lambda subject: 0.5 if doubted(subject) else 0.99)
    drawn = Counter(doubted(subject.id) for subject in label(evenhand, run, 28))
    assert drawn[True] > 2 * drawn[False] > 0

    def chances(study):
        evenhand.report(study, csv=tmp_path / "labels.csv")
        table = pd.read_csv(tmp_path / "labels.csv").query("attribute == 'gender'")
        return table.groupby("doubt").chance.unique().map(list).to_dict()

    expected = {"doubtful": [drawn[True] / 100], "sure": [drawn[False] / 100]}
    assert chances("s") == expected
    relabel(evenhand, lambda subject: 0.99 if doubted(subject) else 0.5)
    run.label_queue("gender", "Ada").cards()
    label(evenhand, run, 1, "Ben")
    evenhand.study("s").rater("Ben").leave_out("A test")
    evenhand.export("s", tmp_path / "s.zip")
    evenhand.restore(tmp_path / "s.zip", "copy")
    assert chances("s") == chances("copy") == expected
    assert evenhand.report("s").prompts == evenhand.report("copy").prompts


def test_the_intervals_follow_from_the_strata_in_the_csv(evenhand, run, tmp_path):
    run.label_queue("gender", "Ada").answer(
        [each.id for each in run.label_queue("gender", "Ada").next_subjects(20)], "male"
    )
    report = evenhand.report("s", csv=tmp_path / "labels.csv")
    table = pd.read_csv(tmp_path / "labels.csv").query("attribute == 'gender'")
    result, codes = report.prompts[0].attributes["gender"], {"female": 0, "male": 1, "non-binary": 2}
    asked, machine, human = (
        table[name].map(codes).fillna(NONE).to_numpy(int) for name in ("asked", "machine", "human")
    )
    seen = Observations(
        len(result.groups), asked, machine, human, table.random_sample.to_numpy(bool), table["import"].to_numpy()
    )
    strata = Strata(table.doubt.map(GRADES.index).to_numpy(), table.pace.to_numpy())
    record = report.labellers["gender"].record.as_evidence(list(result.groups))
    found = estimate(Tally.of(seen.drawn_from(strata, machine != NONE), table.prompt.factorize()[0], 2), record)
    assert [each.low for each in result.groups.values()] == pytest.approx(found.low[0])
    assert [each.high for each in result.groups.values()] == pytest.approx(found.high[0])


def test_a_settled_prompt_is_drawn_less_often_once_the_labeller_has_been_checked(evenhand, run):
    shares = evenhand.report("s").prompts[0].attributes["gender"].groups
    evenhand.report("s", f"gender=female:{shares['female'].perceived},male:{shares['male'].perceived}", keep=True)
    assert [prompt.verdicts for prompt in evenhand.report("s").prompts] == [["not_enough_data"], ["off_target"]]
    early, late = (Counter(each.image.prompt for each in label(evenhand, run, count)) for count in (30, 40))
    assert early[NURSE] >= 10 and 0 < late[NURSE] <= 13


def test_it_says_how_many_more_labels_are_needed_and_then_that_there_are_enough(evenhand, run):
    queue = run.label_queue("gender", "Ada")
    # A simple random sample of 30 would hold 15 of the images that the labeller is sure of, and they get a sixth.
    assert (queue.progress().given, queue.progress().more, queue.progress().enough) == (0, 90, False)
    label(evenhand, run, 40)
    assert progress_sentence("gender", queue.progress()).startswith("Gender has 40 blind labels. About ")
    label(evenhand, run, 80)
    assert queue.progress().enough and evenhand.report("s").blind_samples == {"gender": queue.progress()}
    assert "That is enough" in progress_sentence("gender", queue.progress())


def test_the_attributes_of_a_joint_target_are_labelled_on_the_same_images(evenhand):
    evenhand.audit(DOCTOR, "s", "gender&skin_tone=female&dark:50,male&light:50", 60)
    run = evenhand.study("s").run()
    relabel(evenhand, lambda subject: 0.5 if doubted(subject) else 0.99)
    by_ada, by_ben = label(evenhand, run, 20), label(evenhand, run, 20, "Ben", "skin_tone")
    assert {each.id for each in by_ada} == {each.id for each in by_ben}
