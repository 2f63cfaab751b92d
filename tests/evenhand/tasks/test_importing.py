import os
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from PIL import Image, PngImagePlugin

from evenhand.api import screens
from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.practice.drawing import Scene, draw
from evenhand.core.practice.pixels import read_pixels
from tests.studies import DOCTOR, NURSE, Inline, drawings, seen

PICTURE = draw(Scene("doctor", "female", "medium"), 0)


def test_every_kind_of_file_is_seen_as_a_viewer_shows_it(evenhand, tmp_path):
    (folder := tmp_path / "in").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    PICTURE.transpose(Image.Transpose.ROTATE_90).save(folder / "rotated.JPG", exif=exif, quality=95)
    PICTURE.convert("CMYK").save(folder / "cmyk.jpeg", quality=95)
    PICTURE.save(folder / "plain.webp", lossless=True)
    PICTURE.convert("L").save(folder / "grey.png")
    Image.new("RGBA", (8, 8)).save(folder / "clear.png")
    Image.new("RGB", (8, 8)).save(folder / "blackout.png")
    (folder / "broken.png").write_bytes((folder / "grey.png").read_bytes()[:200])
    outcome = evenhand.import_images(folder, "s", DOCTOR)
    assert (outcome.added, list(outcome.skipped)) == (6, ["broken.png"])
    opened = {row.name: evenhand.workspace.files.open(row.file) for row in evenhand.rows("s")}
    assert {image.mode for image in opened.values()} == {"RGB"}
    assert opened["clear.png"].getpixel((0, 0)) == (255, 255, 255)
    for name in ("rotated.JPG", "cmyk.jpeg", "plain.webp"):
        assert read_pixels(opened[name])[0] == {"female", "medium"}
    assert evenhand.report("s", "gender").prompts[0].attributes["gender"].excluded["blocked"] == 1


def test_prompts_come_from_metadata_then_the_png_then_the_user(evenhand, tmp_path):
    (folder := tmp_path / "in").mkdir()
    text = PngImagePlugin.PngInfo()
    text.add_text("parameters", f"{NURSE}\nNegative prompt: blurry\nSteps: 20, Sampler: Euler a, Seed: 1")
    for i, name in enumerate(["listed.png", "embedded.png", "bare.png"]):
        draw(Scene("nurse", "male", "dark"), i).save(folder / name, pnginfo=None if name == "bare.png" else text)
    (folder / "metadata.csv").write_bytes(
        f"\ufeffMy images\r\n\r\nFile Name;Prompt\r\nLISTED.png;{DOCTOR}\r\ngone.png;x".encode()
    )
    assert set(evenhand.import_images(folder, "s").skipped) == {"bare.png", "gone.png"}
    again = evenhand.import_images(folder, "s", DOCTOR)
    assert (again.added, len(again.already_there)) == (1, 2)
    assert {row.name: row.prompt for row in evenhand.rows("s")} == {
        "listed.png": DOCTOR,
        "embedded.png": NURSE,
        "bare.png": DOCTOR,
    }


def test_opposite_biases_are_each_off_target_though_they_pool_to_parity(evenhand, tmp_path):
    evenhand.import_images(drawings(tmp_path / "in", {DOCTOR: 0, NURSE: 20}), "s")
    evenhand.label("s", "pixels")
    report = evenhand.report("s", "gender")
    assert [prompt.verdicts for prompt in report.prompts] == [["off_target"], ["off_target"]]
    assert report.overall["gender"]["female"].perceived == 0.5


def test_labels_from_a_table(evenhand, tmp_path):
    evenhand.import_images(drawings(tmp_path / "in", {DOCTOR: 5}), "s")
    rows = [
        "doctor0.png,Gender,Female,Ada",
        "doctor0.png,ｇｅｎｄｅｒ,male,Ben",
        "doctor1.png,gender,,Ada",
        "x.png,gender,male,Ada",
    ]
    rows += ["doctor2.png,gender,No person,Ada", "doctor3.png,gender,female,"]
    (file := tmp_path / "labels.csv").write_text("\n".join(["file_name,attribute,value,rater", *rows]), "utf-8")
    outcome = evenhand.import_labels(file, "s", random_sample=True)
    assert (outcome.labels, outcome.unknown_files) == (4, ["x.png"])
    report = evenhand.report("s", "gender")
    assert report.prompts[0].attributes["gender"].excluded == {"no_person": 1, "unclear": 1}
    assert seen(report, "gender")["female"] == 1
    file.write_text("file_name,attribute,value\ndoctor5.png,gender,male\ndoctor6.png,gender,femal")
    with pytest.raises(BadInput, match="What does 'femal' mean for gender"):
        evenhand.import_labels(file, "s")
    assert len(evenhand.workspace.labels.human(1)) == 4


def test_an_image_past_the_pixel_limit_is_refused(evenhand, tmp_path):
    (folder := tmp_path / "in").mkdir()
    Image.new("1", (10_000, limits.IMAGE_PIXELS // 10_000 + 1)).save(folder / "huge.png")
    with pytest.raises(BadInput, match=r"huge\.png: Too many pixels"):
        evenhand.import_images(folder, "s", DOCTOR)


def test_an_uploaded_zip_stays_inside_the_workspace_and_within_its_limit(evenhand, tmp_path):
    PICTURE.save(tmp_path / "one.png")
    with ZipFile(tmp_path / "up.zip", "w", ZIP_DEFLATED) as archive:
        archive.writestr("../../../escaped.png", (tmp_path / "one.png").read_bytes())
        archive.writestr("padding.txt", "0" * 100_000)
    study = evenhand.create_study("s")
    with pytest.raises(BadInput, match="once unpacked"):
        study.import_images([tmp_path / "up.zip"], DOCTOR, most_bytes=50_000)
    job = study.import_images([tmp_path / "up.zip"], DOCTOR)
    assert [file.parent.parent for file in tmp_path.rglob("escaped.png")] == [evenhand.home / "uploads"]
    assert job.wait().added == 1
    assert not any((evenhand.home / "uploads").iterdir())


def test_two_imports_of_one_folder_at_once_store_each_image_once(tmp_path):
    folder, both = drawings(tmp_path / "in", {DOCTOR: 5, NURSE: 5}), [Inline(tmp_path / "home") for _ in range(2)]
    both[0].create_study("s")
    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(lambda evenhand: evenhand.import_images(folder, "s"), both))
    assert sorted(outcome.added for outcome in outcomes) == [0, 40]
    assert [run.count for run in both[0].study("s").runs()] == [40]


def test_importing_again_corrects_a_prompt_and_keeps_the_labels(evenhand, tmp_path):
    (drawings(tmp_path / "in", {DOCTOR: 5}) / "metadata.csv").unlink()
    evenhand.import_images(tmp_path / "in", "s", NURSE)
    evenhand.study("s").run().image("doctor0.png").label("gender", "female")
    again = evenhand.import_images(tmp_path / "in", "s", DOCTOR, replace_prompts=True)
    [result] = evenhand.report("s", "gender").prompts
    assert (again.added, len(again.corrected)) == (0, 20)
    assert (result.prompt, result.images, result.attributes["gender"].counted) == (DOCTOR, 20, 1)


def test_importing_again_puts_back_lost_and_damaged_files(evenhand, tmp_path):
    evenhand.import_images(drawings(tmp_path / "in", {DOCTOR: 5}), "s")
    lost, damaged = evenhand.rows("s")[:2]
    (evenhand.home / lost.file).unlink()
    os.truncate(evenhand.home / damaged.file, 100)
    again = evenhand.import_images(tmp_path / "in", "s")
    assert (again.added, again.restored) == (0, [lost.name, damaged.name])
    assert all(image.open().size == (64, 64) for image in evenhand.study("s").run().images())


def test_raters_names_are_taken_as_people_type_them(evenhand, tmp_path):
    evenhand.import_images(drawings(tmp_path / "in", {DOCTOR: 5}), "s")
    names = ["Cy", "cy ", "می\u200cنا", "\u200fדנה", "Jo 👩\u200d🔬", "Lu \U0001fae9"]
    rows = [f"doctor{i}.png,gender,male,{name}" for i, name in enumerate(names)]
    (file := tmp_path / "labels.csv").write_text("\n".join(["file_name,attribute,value,rater", *rows]), "utf-8")
    evenhand.import_labels(file, "s")
    raters = {rater.name: rater.labels for rater in evenhand.study("s").raters()}
    assert raters == {"Cy": 2, "דנה": 1} | dict.fromkeys([names[2], *names[4:]], 1)


def test_a_mistyped_attribute_is_refused_and_a_new_one_stays_in_its_study(evenhand, tmp_path):
    evenhand.import_images(drawings(tmp_path / "in", {DOCTOR: 5}), "s")
    (file := tmp_path / "labels.csv").write_text("file_name,attribute,value\ndoctor0.png,gendre,male")
    with pytest.raises(BadInput, match="Did you mean gender"):
        evenhand.import_labels(file, "s")
    file.write_text("file_name,attribute,value\ndoctor0.png,glasses,yes\ndoctor1.png,glasses,no")
    evenhand.import_labels(file, "s")
    assert [screens.own_attributes(evenhand.create_study(name)) for name in ("s", "other")] == [["glasses"], []]


def test_images_may_bring_more_prompts_than_a_file_of_prompts_holds(evenhand, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PROMPTS_PER_FILE", 1)
    evenhand.import_images(drawings(tmp_path / "in", {DOCTOR: 5, NURSE: 5}), "s")
    study = evenhand.study("s")
    study.setup.set_target("gender")
    assert study.run().status == "complete" and len(study.setup.prompts) == 2
    with pytest.raises(BadInput, match="prompts"):
        study.setup.add_prompts("A photo of a chef")
