from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from evenhand.core.errors import BadInput
from evenhand.core.labellers.clip import Clip
from evenhand.core.perception.handles import Encoder
from evenhand.core.perception.images import unstored
from evenhand.core.perception.probe import cross_fit
from evenhand.core.practice.drawing import Scene, draw
from evenhand.core.progress import finish
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.core.vectors import unit
from tests.studies import DOCTOR, NURSE, drawings, seen

GENDER = BUILT_IN["gender"]


@pytest.fixture
def ids(evenhand, tmp_path):
    """The study "s" has 5 female doctors and 15 female nurses, of 20 each. Returns the images' ids by name."""
    evenhand.import_images(drawings(tmp_path / "in", {DOCTOR: 5, NURSE: 15}), "s")
    return {row.name.removesuffix(".png"): row.id for row in evenhand.rows("s")}


@pytest.fixture
def queue(evenhand, ids):
    return lambda mode, rater="Ada": evenhand.study("s").run().label_queue("gender", rater, mode)


def test_a_machine_label_never_replaces_a_human_one(evenhand, ids):
    evenhand.give([ids["doctor0"]], "gender", "no person")
    evenhand.label("s", "pixels")
    report = evenhand.report("s", ["gender", "skin_tone"])
    assert seen(report, "gender")["female"] == pytest.approx(4 / 19)
    assert report.prompts[0].attributes["skin_tone"].excluded == {"no_person": 1}
    assert report.confusion["pixels"]["gender"] == {"no_person": {"female": 1}}


def test_blind_cards_come_in_a_random_order_and_tell_nothing(evenhand, ids, queue):
    evenhand.label("s", "pixels")
    blind, open_cards = (queue(mode).cards(-1, 40) for mode in ("blind", "order"))
    assert not any(card.about for card in blind) and open_cards[0].about == [DOCTOR, "pixels: female"]
    order = [card.id for card in blind]
    assert order != sorted(order) == sorted(ids.values())
    assert [card.id for card in queue("blind").cards(blind[9].place, 40)] == order[10:]


def test_only_blind_labels_correct_the_shares(evenhand, ids, queue):
    evenhand.label("s", "pixels")
    queue("order").answer([ids["doctor1"]], "female")
    assert evenhand.report("s", "gender").prompts[0].attributes["gender"].basis == "uncorrected"
    assert ids["doctor1"] in [card.id for card in queue("blind").cards(-1, 40)]
    queue("blind").answer([ids["doctor1"]], "female")
    assert evenhand.report("s", "gender").prompts[0].attributes["gender"].basis == "corrected"


def test_undo_restores_what_was_there(evenhand, ids, queue):
    images = [ids["doctor0"], ids["doctor1"]]
    queue("order").answer(images[:1], "male")
    queue("blind").undo(queue("blind").answer(images, "female"))
    assert [(row.subject, row.value, row.blind) for row in evenhand.workspace.labels.human(1)] == [
        (images[0], "male", False)
    ]


def test_disagreements_have_a_queue_and_an_alpha(evenhand, ids, queue):
    for rater, last in (("Ada", "female"), ("Ben", "male")):
        for name, value in (("doctor0", "female"), ("doctor9", "male"), ("doctor1", last)):
            evenhand.give([ids[name]], "gender", value, rater)
    assert [card.id for card in queue("disagreements").cards(-1, 9)] == [ids["doctor1"]]
    agreement = evenhand.report("s").agreement["gender"]
    assert (agreement.raters, agreement.disagreements, agreement.alpha) == (["Ada", "Ben"], 1, pytest.approx(4 / 9))


def test_ten_raters_at_once_lose_no_label(evenhand, ids, queue):
    def rate(rater):
        for image in ids.values():
            queue("blind", rater).answer([image], "male")

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(rate, "abcdefghij"))
    assert len(evenhand.workspace.labels.human(1)) == 400


def test_the_learned_labeller_learns_and_embeds_once(evenhand, ids, monkeypatch):
    with pytest.raises(BadInput, match="needs your labels first"):
        evenhand.label("s", "learned", encoder="practice")
    for role, male in (("doctor", 10), ("nurse", 15)):
        evenhand.give([ids[f"{role}{i}"] for i in range(4)], "gender", "female")
        evenhand.give([ids[f"{role}{male + i}"] for i in range(4)], "gender", "male")
    evenhand.label("s", "learned", encoder="practice")
    monkeypatch.setattr(Encoder, "embed_images", None)
    evenhand.label("s", "learned", encoder="practice")
    report = evenhand.report("s", "gender")
    assert [seen(report, "gender", prompt)["female"] for prompt in (0, 1)] == [0.25, 0.75]


def test_a_probe_is_never_asked_about_an_image_that_it_trained_on():
    rng = np.random.default_rng(0)
    truths, embeddings = rng.integers(0, 2, 100), unit(rng.normal(1, size=(100, 300)))
    guesses = cross_fit(np.full((100, 2), 0.5), np.zeros((100, 0)), embeddings, truths).argmax(axis=1)
    assert np.mean(guesses == truths) < 0.7


@pytest.mark.parametrize("labels", [2, 6, 20, 60])
def test_a_few_labels_never_spoil_good_captions_and_more_of_them_mend_a_bias(labels):
    rng, truths = np.random.default_rng(0), np.arange(400) % 2
    known, noise = np.where(np.arange(400) < labels, truths, -1), unit(rng.normal(size=(400, 64)))

    def right(bias):
        lead = 4 * (2 * truths - 1) + 2 * rng.normal(size=400) + bias
        start = np.c_[1 / (1 + np.exp(lead)), 1 / (1 + np.exp(-lead))]
        after = cross_fit(start, np.c_[-lead, lead], noise, known)
        return np.mean(start.argmax(axis=1) == truths), np.mean(after.argmax(axis=1) == truths)

    before, after = right(0)
    assert after >= before - 0.01
    before, after = right(4)
    assert after >= before + (0.05 if labels == 60 else -0.01)


def test_clip_gives_no_group_to_nobody_or_a_crowd_and_can_abstain():
    scenes = [Scene("landscape", ground="land"), Scene("crowd"), *(Scene("chef", g, "dark") for g in GENDER.names)]
    images, clip = unstored([draw(scene, 0) for scene in scenes]), Clip(encoder="practice", detector="none")

    def values(attribute):
        return [label.value for label in finish(clip.label(images, [attribute]))["gender"].values()]

    assert values(GENDER) == ["no_person", "several_people", "female", "male"]
    assert values(GENDER.with_group("male", captions=GENDER.group("female").captions))[2] == "unclear"


def test_edited_captions_are_used(evenhand, ids):
    evenhand.study("s").setup.define_attribute(
        "gender", captions={"female": ["a photo of a man"], "male": ["a photo of a woman"]}
    )
    evenhand.label("s", "clip", encoder="practice")
    assert seen(evenhand.report("s", "gender"), "gender")["female"] == 0.75
