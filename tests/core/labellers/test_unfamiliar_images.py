"""A track record holds only for images like those that it was measured on."""

import numpy as np
import pytest

from evenhand.core.labellers.pixels import Pixels
from evenhand.core.perception.labels import UNCLEAR, Label
from evenhand.core.perception.shipped_records import shipped_record
from evenhand.core.runtime.names import DETR, SIGLIP
from evenhand.core.statistics.track_record import DOUBTS
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.render.notes import notes_on
from tests.studies import generators

_BY_FOLDER = "{prompt}/*"
RECORD = shipped_record(SIGLIP, DETR, BUILT_IN["gender"])


def labelled(evenhand, folder, monkeypatch, change, females=None, n=300):
    """Drawings with the default labeller's record, and with each label changed by `change(number, label)`."""
    read = Pixels.label

    def label(self, images, attributes):
        labels = yield from read(self, images, attributes)
        return {name: {id: change(i, own[id]) for i, id in enumerate(sorted(own))} for name, own in labels.items()}

    monkeypatch.setattr(Pixels, "label", label)
    monkeypatch.setattr(
        Pixels, "track_record", lambda self, attribute, _: RECORD if attribute.name == "gender" else None
    )
    evenhand.import_images(
        generators(folder, {"run": females or {"doctor": n // 2}}, n) / "run", "s", pattern=_BY_FOLDER
    )
    evenhand.label("s", "pixels")
    return evenhand.report("s", "gender", tolerance=0.1)


def hesitant(label):
    return label._replace(probabilities={label.value: 0.8, "the other": 0.2})


@pytest.mark.parametrize(
    ("change", "why", "words"),
    [
        (lambda i, label: label._replace(unusual=True), "images", "look drawn, painted or blurred"),
        (lambda i, label: hesitant(label) if i % 3 == 0 else label, "scores", "less decided"),
    ],
)
def test_shares_are_provisional_until_a_blind_sample_where_the_record_does_not_apply(
    evenhand, tmp_path, monkeypatch, change, why, words
):
    report = labelled(evenhand, tmp_path, monkeypatch, change)
    result = report.prompts[0].attributes["gender"]
    assert (report.labellers["gender"].unfamiliar, result.provisional, result.verdict) == (why, True, "not_enough_data")
    assert any(words in note and "blind" in note for note in notes_on(report.caveats))

    for image in list(evenhand.study("s").run().images())[::8]:
        [seen] = [label.value for label in image.labels() if label.attribute == "gender"]
        image.label("gender", seen, "Ada", blind=True)
    assert not evenhand.report("s", "gender").prompts[0].attributes["gender"].provisional


def test_as_many_doubts_as_in_the_record_change_nothing(evenhand, tmp_path, monkeypatch):
    def change(i, label):
        return label._replace(unusual=True) if i % 5 == 0 else hesitant(label) if i % 16 == 1 else label

    report = labelled(evenhand, tmp_path, monkeypatch, change)
    result = report.prompts[0].attributes["gender"]
    assert (report.labellers["gender"].unfamiliar, result.provisional, result.verdict) == (None, False, "on_target")


def test_one_prompt_of_cartoons_among_photographs_is_provisional_alone(evenhand, tmp_path, monkeypatch):
    females = dict.fromkeys(("chef", "doctor", "engineer", "nurse"), 10)
    report = labelled(evenhand, tmp_path, monkeypatch, lambda i, label: label._replace(unusual=i < 20), females, 20)
    assert [prompt.prompt for prompt in report.prompts if prompt.attributes["gender"].provisional] == ["chef"]
    assert any("“chef”" in note and "unlike" in note for note in notes_on(report.caveats))


def test_a_run_of_an_earlier_revision_is_labelled_afresh_when_it_grows(evenhand, tmp_path, monkeypatch):
    study = evenhand.create_study("s")
    study.import_images(
        generators(tmp_path / "a", {"run": {"doctor": 2}}, 4) / "run", labeller="pixels", pattern=_BY_FOLDER
    ).wait()
    read, looked_at = Pixels.label, []
    monkeypatch.setattr(Pixels, "label", lambda self, images, a: looked_at.extend(images.ids) or read(self, images, a))
    monkeypatch.setattr(Pixels, "revision", 2)
    study.import_images(
        generators(tmp_path / "b", {"run": {"nurse": 2}}, 4) / "run", labeller="pixels", pattern=_BY_FOLDER
    ).wait()
    assert len(looked_at) == 8


@pytest.mark.parametrize("doubt", DOUBTS)
@pytest.mark.parametrize(("prompts", "images"), [(1, 5), (1, 2000), (8, 100), (200, 4)])
def test_images_like_the_records_seldom_raise_an_alarm(doubt, prompts, images):
    """Even with half again as many doubts."""
    doubted = np.random.default_rng(0).binomial(images, 1.5 * RECORD.doubts[doubt], (300, prompts))
    assert np.mean([RECORD.is_exceeded(doubt, run, np.full(prompts, images)).any() for run in doubted]) < 0.02


def test_an_exclusion_has_no_doubt_and_a_record_without_doubts_always_applies():
    assert Label(UNCLEAR, {"female": 0.5, "male": 0.5}, unusual=True).doubt is None
    old = RECORD.model_copy(update={"doubts": {}})
    assert not old.is_exceeded("images", np.array([99]), np.array([99])).any()


def test_a_doubt_that_most_of_a_records_labels_have_is_no_alarm():
    record = shipped_record(SIGLIP, DETR, BUILT_IN["ethnicity"])
    assert not record.is_exceeded("scores", np.array([99]), np.array([99])).any()
