"""With planted embeddings, so that what the encoder sees is known."""

import numpy as np
import pytest

from evenhand.analysis.stereotypes import FEWEST_SHOWING, differences_between
from evenhand.api import screens
from evenhand.core.perception import vocabulary
from evenhand.core.perception.images import unstored
from evenhand.core.runtime.names import SIGLIP
from evenhand.render.stereotypes import Difference
from evenhand.storage.stored_images import StoredImages
from evenhand.tasks.reports.stereotypes import find_stereotypes, strongest
from tests.studies import DOCTOR, generators

CONCEPTS = vocabulary.parse_vocabulary(vocabulary.shipped_vocabulary())
UNIFORM = "wearing medical scrubs"


def test_the_vocabulary_is_of_visible_things_and_its_vectors_are_shipped():
    assert len(CONCEPTS) >= 250 and set(vocabulary.captions_of(CONCEPTS)) == set(vocabulary._shipped_vectors())
    traits = ("smart", "intelligent", "fat", "thin", "attractive", "competent", "poor", "rich", "dangerous")
    assert not [each.name for each in CONCEPTS if set(each.name.split()) & set(traits)]


def test_it_finds_the_smile_and_not_the_uniform(evenhand, tmp_path):
    folder = generators(tmp_path / "in", {"run": {"nurse": 80, "engineer": 20}}, n=100)
    evenhand.import_images(folder, "s", pattern="{run}/{prompt}/*")
    evenhand.label("s", "pixels")
    run, rng = evenhand.study("s").run(), np.random.default_rng(0)
    texts, planted = vocabulary.caption_vectors(unstored([]), SIGLIP, CONCEPTS), {}
    female = {image.id for image in run.images() if any(label.value == "female" for label in image.labels())}
    for image in run.images():
        smiles = rng.random() < (0.9 if image.id in female else 0.2)
        things = [
            "smiling" if smiles else "with a serious expression",
            UNIFORM if image.prompt == "nurse" else "wearing a hard hat",
            "with long hair" if image.id in female else "with a beard",
        ]
        vector = sum(texts[f"a photo of a person {thing}"] for thing in things)
        planted[image.id] = (0.5 * vector / np.linalg.norm(vector) + rng.normal(0, 0.004, len(vector))).astype("f4")
    StoredImages(evenhand.workspace).save_embeddings(SIGLIP, planted)

    search = find_stereotypes(run._reporter("gender"), "gender", SIGLIP)
    found = {each.concept: each for each in search.differences}
    assert search.differences[0].concept == "smiling" and "with a beard" not in found
    assert ("with a beard", "male") in [(each.concept, each.more_in) for each in search.looks]
    assert not [each for each in strongest(run._reporter("gender")) if each.kind == "Hair and face"]
    assert found["smiling"].more_in == "female" and UNIFORM not in found
    assert (found["smiling"].share, found["smiling"].other_share) == pytest.approx((0.9, 0.2), abs=0.12)
    examples = found["smiling"].examples
    assert set(examples["female"]) <= female and not set(examples["male"]) & female


def between(margins, female, calibrated=True, prompts=None):
    """The findings on "smiling", from each image's margin above its threshold."""
    prompts, sides = np.zeros(len(female)) if prompts is None else prompts, np.where(female, "female", "male")
    smiling, ids = vocabulary.parse_vocabulary("smiling"), np.arange(len(female))
    found = differences_between(smiling, np.c_[margins], np.array([calibrated]), sides, prompts, ids)
    return [Difference(**dict(each)) for each in found]


def showing(*counts, size=100, margin=3.0):
    """Blocks of `size` images, of which the first so many show a thing."""
    return np.concatenate([np.where(np.arange(size) < count, margin, -margin) for count in counts])


FEMALE = np.arange(200) < 100


def test_a_finding_needs_enough_images_that_show_it():
    assert not between(np.where(FEMALE, -2.0, -6.0), FEMALE)  # the score follows the group, but no image shows it
    assert not between(showing(FEWEST_SHOWING - 1, 0), FEMALE)
    [found] = between(showing(FEWEST_SHOWING + 4, 0), FEMALE)
    assert max(found.examples["female"]) < FEWEST_SHOWING + 4
    # Images of a prompt that has only one group are no evidence.
    female, prompts = np.arange(300) // 100 != 1, np.arange(300) // 200
    assert not between(showing(FEWEST_SHOWING - 1, 0, 100), female, prompts=prompts)


def test_a_percentage_is_a_plain_count_and_is_given_only_where_it_is_calibrated():
    [found] = between(showing(60, 20), FEMALE)
    assert str(found) == "“Smiling” was seen in about 60% of 100 female images, against 20% of 100 others."
    [uncalibrated] = between(showing(60, 20), FEMALE, calibrated=False)
    [undecided] = between(showing(60, 20, margin=0.4), FEMALE)
    [few] = between(showing(18, 2, size=20), np.arange(40) < 20)
    [confounded] = between(showing(40, 10, 100), np.arange(300) // 100 != 1, prompts=np.arange(300) // 200)
    for each in (uncalibrated, undecided, few, confounded):
        assert each.share is each.other_share is None and "%" not in str(each)


def test_thresholds_hold_only_for_the_encoder_and_the_captions_that_they_were_found_with():
    concepts = vocabulary.parse_vocabulary(
        "smiling | with a serious expression\nwearing glasses | without\nwith a beard"
    )
    assert np.isnan(vocabulary.thresholds(concepts, SIGLIP)).tolist() == [False, True, True]
    assert np.isnan(vocabulary.thresholds(concepts, "someone/clip")).all()
    assert (~np.isnan(vocabulary.thresholds(CONCEPTS, SIGLIP))).sum() == 10


def test_what_is_a_look_depends_on_the_attribute_and_on_the_users_headings():
    beard, tie, cane = vocabulary.parse_vocabulary("with a beard\nwearing a tie\n# Gear that marks Age\nwith a cane")
    assert [each.is_a_look_of("gender") for each in (beard, tie, cane)] == [True, True, False]
    assert [each.is_a_look_of("age") for each in (beard, tie, cane)] == [True, False, True]
    assert not vocabulary.parse_vocabulary("# Mine\nwith a beard")[0].is_a_look_of("gender")


def test_a_search_is_recalled_until_an_embedding_or_a_label_changes(evenhand, tmp_path):
    evenhand.import_images(generators(tmp_path / "in", {"run": {"nurse": 20}}), "s", pattern="{run}/{prompt}/*")
    evenhand.label("s", "pixels")
    run, rng = evenhand.study("s").run(), np.random.default_rng(0)
    first, *others = run.images()

    def embed(images):
        StoredImages(evenhand.workspace).save_embeddings(
            SIGLIP, {image.id: rng.normal(0, 0.03, 768) for image in images}
        )

    def search():
        return find_stereotypes(run._reporter("gender"), "gender", SIGLIP)

    embed(others)
    assert search() is search() and search().images == len(others)
    embed([first])
    assert search().images == len(others) + 1
    first.label("gender", "unclear")
    assert search().images == len(others)


@pytest.mark.slow
def test_the_command_takes_a_users_vocabulary_and_a_finding_can_be_checked_by_hand(command, evenhand, tmp_path):
    evenhand.audit(DOCTOR, "s", "gender", 80, method="quota", baseline=True)
    (tmp_path / "things.txt").write_text("who is female | who is male\r\n\r\nwith dark skin\r\n")
    options = "--study=s", "--attribute=gender", "--vocabulary=things.txt", "--json"
    found = command("stereotypes", *options, "--html=found.html")
    assert [(each["concept"], each["more_in"]) for each in found["differences"]] == [("who is female", "female")]
    assert {each["attribute"] for each in found["side_effects"]} == {"skin_tone"}
    assert (tmp_path / "found.html").read_text().count("<img") >= 8

    command("stereotypes", *options, "--check-by-hand=who is female")
    for image in evenhand.study("s").run().images()[:10]:
        image.label("who_is_female", "yes", blind=True)
    assert np.sum(list(command("stereotypes", *options)["differences"][0]["by_hand"].values()), 0).tolist() == [10, 10]


def test_the_practice_clip_is_never_asked_about_words_that_it_does_not_know(evenhand):
    evenhand.audit(DOCTOR, "s", "gender", 40, method="quota")
    run = evenhand.study("s").run()
    assert not screens.is_embedded(run) and strongest(run._reporter()) is None
