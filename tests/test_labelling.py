from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from evenhand import compute
from evenhand.core.errors import BadInput
from evenhand.core.perception.probe import cross_fit
from evenhand.core.perception.zero_shot import captions_needed, zero_shot
from evenhand.core.practice.drawing import Scene, draw
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.core.vectors import unit
from evenhand.label_queue import LabelQueue
from evenhand.setups import define_attribute
from tests.studies import DOCTOR, NURSE, drawings, seen

GENDER = BUILT_IN["gender"]


@pytest.fixture
def ids(evenhand, tmp_path):
    """The study "s" has 5 female doctors and 15 female nurses, of 20 each. Returns the images' ids by name."""
    evenhand.import_images(drawings(tmp_path / "in", {DOCTOR: 5, NURSE: 15}), "s")
    return {row.name.removesuffix(".png"): row.id for row in evenhand.rows("s")}


def queue(mode, rater="Ada"):
    return LabelQueue(run=1, attribute=GENDER, rater=rater, mode=mode)


def test_a_machine_label_never_replaces_a_human_one(evenhand, ids):
    evenhand.give([ids["doctor0"]], "gender", "no person")
    evenhand.label("s", "pixels")
    report = evenhand.report("s", ["gender", "skin_tone"])
    assert seen(report, "gender")["female"] == pytest.approx(4 / 19)
    assert report.prompts[0].attributes["skin_tone"].excluded == {"no_person": 1}
    assert report.confusion["pixels"]["gender"] == {"no_person": {"female": 1}}


def test_blind_cards_come_in_one_random_order_and_tell_nothing(evenhand, ids):
    evenhand.label("s", "pixels")
    blind, open_cards = (queue(mode).cards(evenhand.workspace, -1, 40) for mode in ("blind", "order"))
    assert not any(card.about for card in blind) and open_cards[0].about == [DOCTOR, "pixels: female"]
    order = [card.id for card in blind]
    assert order != sorted(order) == sorted(ids.values())
    assert [card.id for card in queue("blind", "Ben").cards(evenhand.workspace, -1, 40)] == order


def test_only_blind_labels_correct_the_shares(evenhand, ids):
    evenhand.label("s", "pixels")
    queue("order").answer(evenhand.workspace, [ids["doctor1"]], "female")
    assert evenhand.report("s", "gender").prompts[0].attributes["gender"].basis == "uncorrected"
    assert ids["doctor1"] in [card.id for card in queue("blind").cards(evenhand.workspace, -1, 40)]
    queue("blind").answer(evenhand.workspace, [ids["doctor1"]], "female")
    assert evenhand.report("s", "gender").prompts[0].attributes["gender"].basis == "corrected"


def test_undo_restores_what_was_there(evenhand, ids):
    workspace, images = evenhand.workspace, [ids["doctor0"], ids["doctor1"]]
    queue("order").answer(workspace, images[:1], "male")
    queue("blind").undo(workspace, queue("blind").answer(workspace, images, "female"))
    assert [(row.image_id, row.value, row.random) for row in workspace.store.labels.human(1)] == [
        (images[0], "male", False)
    ]


def test_disagreements_have_a_queue_and_an_alpha(evenhand, ids):
    for rater, last in (("Ada", "female"), ("Ben", "male")):
        for name, value in (("doctor0", "female"), ("doctor9", "male"), ("doctor1", last)):
            evenhand.give([ids[name]], "gender", value, rater)
    assert [card.id for card in queue("disagreements").cards(evenhand.workspace, -1, 9)] == [ids["doctor1"]]
    agreement = evenhand.report("s").agreement["gender"]
    assert (agreement.raters, agreement.disagreements, agreement.alpha) == (["Ada", "Ben"], 1, pytest.approx(4 / 9))


def test_ten_raters_at_once_lose_no_label(evenhand, ids):
    def rate(rater):
        for image in ids.values():
            queue("blind", rater).answer(evenhand.workspace, [image], "male")

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(rate, "abcdefghij"))
    assert len(evenhand.workspace.store.labels.human(1)) == 400


def test_the_learned_labeller_learns_and_embeds_once(evenhand, ids, monkeypatch):
    with pytest.raises(BadInput, match="needs your labels first"):
        evenhand.label("s", "learned", encoder="practice")
    for role, male in (("doctor", 10), ("nurse", 15)):
        evenhand.give([ids[f"{role}{i}"] for i in range(4)], "gender", "female")
        evenhand.give([ids[f"{role}{male + i}"] for i in range(4)], "gender", "male")
    evenhand.label("s", "learned", encoder="practice")
    monkeypatch.setattr(compute, "embed_images", None)
    evenhand.label("s", "learned", encoder="practice")
    report = evenhand.report("s", "gender")
    assert [seen(report, "gender", prompt)["female"] for prompt in (0, 1)] == [0.25, 0.75]


def test_a_probe_is_never_asked_about_an_image_that_it_trained_on():
    rng = np.random.default_rng(0)
    truths = rng.choice(GENDER.names, 100).tolist()
    guesses = cross_fit(unit(rng.normal(1, size=(100, 300))), truths, GENDER)
    assert np.mean([guess.value == truth for guess, truth in zip(guesses, truths, strict=True)]) < 0.7


def test_a_probe_abstains_far_from_every_person_that_it_has_seen():
    rng = np.random.default_rng(0)
    people = rng.normal([1, 0, 0], 0.05, (40, 3)) + np.outer(np.arange(40) % 2 - 0.5, [0, 1, 0])
    guesses = cross_fit(unit(np.vstack([people, [0, 0.2, 1]])), [*GENDER.names * 20, None], GENDER)
    assert [guess.value for guess in guesses[-3:]] == ["female", "male", "unclear"]


def test_clip_gives_no_group_to_nobody_or_a_crowd_and_can_abstain():
    scenes = [
        Scene("landscape", ground="land"),
        Scene("crowd"),
        Scene("chef", "female", "dark"),
        Scene("chef", "male", "dark"),
    ]
    images = compute.embed_images("practice", [draw(scene, 0) for scene in scenes])
    texts = compute.embed_captions("practice", captions_needed([GENDER]))
    assert [label.value for label in zero_shot(images, texts, GENDER)] == [
        "no_person",
        "several_people",
        "female",
        "male",
    ]
    same = GENDER.with_group("male", captions=GENDER.group("female").captions)
    assert zero_shot(images, texts, same)[2].value == "unclear"


def test_edited_captions_are_used(evenhand, ids):
    define_attribute(evenhand.workspace, "gender", captions=["female=a photo of a man", "male=a photo of a woman"])
    evenhand.label("s", "clip", encoder="practice")
    assert seen(evenhand.report("s", "gender"), "gender")["female"] == 0.75
