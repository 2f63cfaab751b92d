"""With planted embeddings, so that what the encoder sees is known."""

import numpy as np
import pytest

from evenhand.api import screens
from evenhand.core.perception import vocabulary
from evenhand.core.perception.images import unstored
from evenhand.core.runtime.names import SIGLIP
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
        ]
        vector = sum(texts[f"a photo of a person {thing}"] for thing in things)
        planted[image.id] = (0.15 * vector / np.linalg.norm(vector) + rng.normal(0, 0.004, len(vector))).astype("f4")
    StoredImages(evenhand.workspace).save_embeddings(SIGLIP, planted)

    found = {each.concept: each for each in find_stereotypes(run._reporter("gender"), "gender", SIGLIP).differences}
    assert found["smiling"].more_in == "female" and UNIFORM not in found
    assert (found["smiling"].share, found["smiling"].other_share) == pytest.approx((0.9, 0.2), abs=0.12)
    examples = found["smiling"].examples
    assert set(examples["female"]) <= female and not set(examples["male"]) & female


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
