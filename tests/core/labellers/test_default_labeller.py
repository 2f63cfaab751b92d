"""SigLIP and DETR with their real weights, on the public-domain photographs that come with scikit-image."""

import json
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor, ImageFilter, ImageOps
from skimage import data

from evenhand.core.errors import ModelUnavailable
from evenhand.core.labellers.clip import Clip
from evenhand.core.perception import familiarity, finding, skin
from evenhand.core.perception.captions import wordings
from evenhand.core.perception.handles import Answerer, Encoder, PeopleFinder
from evenhand.core.perception.images import Images, Unstored, unstored
from evenhand.core.perception.people import Sighting
from evenhand.core.perception.shipped_records import shipped_record, shipped_records
from evenhand.core.perception.shipped_texts import shipped_texts
from evenhand.core.perception.zero_shot import group_chances
from evenhand.core.progress import finish
from evenhand.core.runtime.names import DETR, SIGLIP
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.core.vectors import unit
from evenhand.storage.stored_images import stored_images
from tests.studies import DOCTOR, NURSE, Inline, lacking

ASTRONAUT = Image.fromarray(data.astronaut())


@pytest.fixture(scope="module")
def real_models():
    try:
        Encoder(SIGLIP).preload(), PeopleFinder(DETR).preload()
    except ModelUnavailable:
        lacking(f"{SIGLIP} or {DETR}")


def photographs(folder):
    """Fourteen crops of one woman as nurses. As doctors: a man, two equals, a cat, a cup and a page of text."""
    pair = Image.new("RGB", (640, 400))
    for left, half in ((0, ASTRONAUT), (320, ImageOps.mirror(ASTRONAUT))):
        pair.paste(half.crop((60, 0, 380, 400)) if not left else half.crop((132, 0, 452, 400)), (left, 0))
    images = {f"woman{i}": ASTRONAUT.crop((4 * i, 0, 512 - 6 * i, 512 - 10 * i)) for i in range(14)}
    others = {"man": data.camera(), "cat": data.chelsea(), "cup": data.coffee(), "page": data.page()}
    images |= {"pair": pair} | {name: Image.fromarray(pixels) for name, pixels in others.items()}
    folder.mkdir()
    for name, image in images.items():
        image.save(folder / f"{name}.png")
    rows = [f"{name}.png,{NURSE if name.startswith('woman') else DOCTOR}" for name in images]
    (folder / "metadata.csv").write_text("\n".join(["file_name,prompt", *rows]))
    return folder


@pytest.mark.slow
def test_import_label_and_report_with_no_options(real_models, command):
    command("import", photographs(Path("in")), "--study", "s")
    command("label", "--study", "s")
    report = command("report", "--study", "s", "--target", "gender", "--target", "skin_tone", "--json")
    found = {prompt["prompt"]: prompt["attributes"] for prompt in report["prompts"]}
    nurses, doctors = found[NURSE], found[DOCTOR]
    assert report["labellers"]["gender"]["id"] == f"clip:{SIGLIP}"
    assert (nurses["gender"]["verdict"], nurses["gender"]["groups"]["female"]["perceived"]) == ("off_target", 1)
    assert (nurses["gender"]["provisional"], nurses["skin_tone"]["provisional"]) == (False, True)
    assert sum(nurses["skin_tone"]["monk"].values()) == 14 and max(map(int, nurses["skin_tone"]["monk"])) <= 5
    assert doctors["gender"]["excluded"] == {"no_person": 3, "several_people": 1}
    assert (doctors["gender"]["groups"]["male"]["perceived"], doctors["gender"]["unjudged"]) == (1, "mostly_excluded")

    evenhand = Inline("home")
    ids = {row.name: row.id for row in evenhand.rows("s")}
    sightings = finish(stored_images(evenhand.workspace, list(ids.values())).sightings(DETR))
    centres = sorted((person.box[0] + person.box[2]) / 2 for person in sightings[ids["pair.png"]].people)
    assert len(centres) == 2 and centres[0] < 0.5 < centres[1]
    left, top, right, bottom = sightings[ids["woman0.png"]].people[0].head
    assert left < 225 / 512 < right and top < 120 / 512 < bottom and right - left < 0.7


@pytest.mark.slow
def test_a_question_is_answered_from_the_image_and_its_shares_are_provisional(real_models, evenhand, tmp_path):
    (folder := tmp_path / "in").mkdir()
    ASTRONAUT.save(folder / "orange.png")
    Image.fromarray(data.camera()).save(folder / "black.png")
    evenhand.import_images(folder, "s", DOCTOR)
    study = evenhand.study("s")
    study.setup.define_attribute("clothing", ["orange", "black"], question="What colour is the person wearing?")
    study.label("question").wait()
    labels = {image.name: [label.value for label in image.labels()] for image in study.run().images()}
    assert labels == {"orange.png": ["orange"], "black.png": ["black"]}
    assert evenhand.report("s", "clothing").prompts[0].attributes["clothing"].provisional


def test_a_stopped_question_goes_on_where_it_was_and_another_question_starts_afresh(monkeypatch):
    asked = []

    def chances(self, picture, question, answers):
        asked.append(picture.width)
        return np.array([picture.width, 10 - picture.width]) / 10

    monkeypatch.setattr(Answerer, "chances", chances)
    images = unstored([Image.new("RGB", (width, 1)) for width in (1, 2, 3)])
    list(islice(images.chances("model", "A hat?", ["yes", "no"]), 3))
    assert asked == [1, 2]
    assert [each[0] for each in finish(images.chances("model", "A hat?", ["yes", "no"])).values()] == [0.1, 0.2, 0.3]
    assert asked == [1, 2, 3]
    finish(images.chances("model", "A hat?", ["no", "yes"]))
    finish(images.chances("model", "A coat?", ["yes", "no"]))
    assert asked == [1, 2, 3] * 3


@pytest.mark.slow
def test_siglip_is_read_at_its_pooled_output(real_models):
    image = Encoder(SIGLIP).embed_images([Image.fromarray(data.chelsea())])[0]
    texts = Encoder(SIGLIP).embed_texts(["a photo of a cat", "a photo of a rocket"])
    assert image @ texts["a photo of a cat"] > image @ texts["a photo of a rocket"] + 5


def test_every_built_in_attribute_has_a_record_for_its_present_captions():
    records = {name: shipped_record(SIGLIP, DETR, attribute) for name, attribute in BUILT_IN.items()}
    assert {name: record.good for name, record in records.items()} == {name: name == "gender" for name in BUILT_IN}
    assert all(entry.definition == BUILT_IN[entry.attribute].definition for entry in shipped_records())


def test_the_vectors_of_every_built_in_caption_ship():
    captions = [*finding.CAPTIONS, *familiarity.CAPTIONS, *(text for a in BUILT_IN.values() for text in a.captions)]
    texts = {text for caption in captions for text in wordings(caption)}
    assert shipped_texts(SIGLIP, list(texts)).keys() == texts and not shipped_texts("another", list(texts))


@pytest.mark.slow
def test_the_shipped_vectors_and_the_8_bit_layers_agree_with_the_plain_model(real_models):
    from transformers import AutoImageProcessor, AutoModel

    [shipped] = shipped_texts(SIGLIP, ["a photo of a woman"]).values()
    assert unit(shipped) @ unit(*Encoder(SIGLIP).embed_texts(["a photo of a woman"]).values()) > 0.999

    pictures = [ASTRONAUT, Image.fromarray(data.chelsea()), Image.new("RGB", (64, 64))]
    pixels = AutoImageProcessor.from_pretrained(SIGLIP)(pictures, return_tensors="pt").pixel_values
    plain = AutoModel.from_pretrained(SIGLIP).requires_grad_(False).get_image_features(pixels).pooler_output.numpy()
    together = Encoder(SIGLIP).embed_images(pictures)
    assert ((unit(plain) * together).sum(axis=1) > (0.99, 0.99, 0.95)).all()  # a blank image has little to hold on to
    assert together[0] @ Encoder(SIGLIP).embed_images(pictures[:1])[0] > 0.995


@pytest.mark.slow
def test_a_plain_portrait_needs_no_detector_and_a_blurred_or_drawn_one_is_unusual(real_models, monkeypatch):
    detector, searched = type(PeopleFinder(DETR).model), []
    boxes = detector.boxes
    monkeypatch.setattr(detector, "boxes", lambda self, images: searched.extend(images) or boxes(self, images))
    portrait, cat = ASTRONAUT.crop((100, 0, 380, 280)), Image.fromarray(data.chelsea())
    drawn = ImageOps.autocontrast(portrait.convert("L").filter(ImageFilter.CONTOUR)).convert("RGB")
    images = unstored([portrait, portrait.filter(ImageFilter.GaussianBlur(5)), drawn, cat])
    labels = finish(Clip(encoder=SIGLIP).label(images, [BUILT_IN["gender"]]))["gender"]
    assert [labels[i].unusual for i in range(3)] == [False, True, True]
    assert (labels[0].value, labels[3].value) == ("female", "no_person") and labels[2].value != "no_person"
    assert cat in searched and portrait not in searched


def test_the_number_of_a_groups_captions_is_no_prior_and_the_two_levels_of_ethnicity_agree():
    coarse, fine = BUILT_IN["ethnicity"], BUILT_IN["ethnicity_detailed"]
    rng = np.random.default_rng(0)
    texts, images = {text: rng.normal(size=8) for text in fine.captions}, rng.normal(size=(5, 8))
    assert group_chances(np.zeros((1, 8)), texts, fine) == pytest.approx(1 / len(fine.groups))

    detailed = group_chances(images, texts, fine)
    is_part = np.array([[part.parent == whole.key for whole in coarse.groups] for part in fine.groups])
    assert group_chances(images, texts, coarse) == pytest.approx(detailed @ is_part)
    split = group_chances(images, texts, coarse.with_group("South Asian"))
    assert split[:, -1] == pytest.approx(detailed[:, fine.names.index("South Asian")])


@pytest.mark.parametrize("light", [(1, 0.85, 0.65), (0.7, 0.85, 1), (0.5, 0.5, 0.5)])
@pytest.mark.parametrize("swatch", ["#d7bd96", "#a07e56", "#604134"])
def test_the_skin_index_is_the_same_in_warm_cool_and_dim_light(swatch, light):
    def index(gains):
        pixels = np.full((8, 8, 3), ImageColor.getrgb(swatch), float)
        pixels[0, 0] = 247  # a highlight
        scene = Image.fromarray((pixels * gains).astype(np.uint8))
        return skin.skin_index(scene, np.ones((8, 8), bool), skin.light_in(scene), 0)

    assert index(light) == pytest.approx(index((1, 1, 1)), abs=0.04)


def test_what_an_earlier_revision_saw_is_not_used(monkeypatch):
    store = Unstored([Image.new("RGB", (8, 8))])
    store.save_sightings(DETR, {0: Sighting(absent="several_people")})
    store.save_embeddings(f"{SIGLIP} on heads by {DETR}", {0: np.ones(2)})
    monkeypatch.setattr(PeopleFinder, "find_people", lambda *_: [finding.Found(Sighting(), np.ones(2), np.ones(2))])
    assert finish(Images([0], store).sightings(DETR))[0].absent == "no_person"


def test_the_colour_index_rises_through_the_monk_swatches_and_needs_colour():
    def index(colour):
        return skin.colour_index(Image.new("RGB", (4, 4), ImageColor.getrgb(colour)), np.ones((4, 4), bool))

    indices = np.array([index(swatch) for swatch in ("#eadaba", "#d7bd96", "#a07e56", "#825c43", "#604134")])
    assert (np.diff(indices) > 0).all()
    assert index("#808080") is None and index("#d8b4c0") < indices[0]


def test_the_monk_steps_and_the_three_groups_share_their_edges():
    indices = np.linspace(-1, 3, 997)
    steps = skin.monk_steps(indices)
    assert set(steps) == set(range(1, 11))
    assert (skin.tone_chances(indices).argmax(axis=1) == np.digitize(steps, (3.5, 6.5))).all()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_a_batch_of_the_largest_images_is_never_held_at_full_size(evenhand, tmp_path):
    (folder := tmp_path / "in").mkdir()
    ASTRONAUT.resize((7000, 7000), Image.Resampling.NEAREST).save(folder / "0.jpg")
    for i in range(1, 8):
        (folder / f"{i}.jpg").write_bytes((folder / "0.jpg").read_bytes() + bytes(i))
    evenhand.import_images(folder, "s", DOCTOR)
    program = (
        "import sys; from evenhand.storage.workspace import Workspace;"
        "from evenhand.storage.stored_images import StoredImages;"
        "images = StoredImages(Workspace(sys.argv[1])).open(range(1, 9));"
        "print([len(images), int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])])"
    )
    count, kilobytes = json.loads(subprocess.check_output([sys.executable, "-c", program, evenhand.home]))
    assert count == 8 and kilobytes < 400_000  # at full size they take 1,570,000
