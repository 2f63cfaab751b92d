"""Ranking, gates, sets, scenes and the LoRA, as a user reaches them."""

import shutil
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from evenhand.api import Reading
from tests.studies import DOCTOR, generators, teams

FEMALES = {"old": {"doctor": 20, "nurse": 20}, "new": {"doctor": 1, "nurse": 39}}


def test_folders_and_label_files_become_a_ranking_a_gate_and_a_trend(visit, tmp_path):
    user, archive = visit(), shutil.make_archive(tmp_path / "all", "zip", generators(tmp_path / "in", FEMALES))
    page = user.page
    user.button("Audit images that I have").click()
    page.locator("#image-upload input").set_input_files(archive)
    expect(page.locator("#image-upload")).to_contain_text("all")
    user.button("Import and label").click()
    expect(user.dialog).to_contain_text("new: 80 images of 2 prompts")
    user.run("Import")
    expect(page.locator("#comparison")).to_contain_text("“old” is surely better than “new”")
    assert "surely better" in user.download("Report (HTML)").path().read_text()

    user.choose("Baseline", "2. old")
    expect(page.locator("#comparison .eh-headline")).to_contain_text("“new” is worse than “old”")
    assert "| doctor |" in user.download("Summary (Markdown)").path().read_text()
    assert user.download("Figure (PDF)").path().read_bytes().startswith(b"%PDF")

    (tmp_path / "labels.csv").write_text("image,Sex\nold/doctor/0.png,F\nold/doctor/1.png,Both")
    user.open("Label")
    user.unfold("Import labels from a table")
    page.locator("#label-upload input").set_input_files(tmp_path / "labels.csv")
    expect(page.locator("#label-upload")).to_contain_text("labels")
    user.button("Import labels").click()
    user.submit("Import labels", {"What does 'Both' mean": "several_people"})
    user.expect_message("Stored 2 labels")

    user.open("Prompts")
    user.button("Pool into a set").click()
    user.submit("Pool them", {"Name": "care", "And these prompts": "doctor\nnurse"})
    expect(user.open("Results", "Finding").locator("#screens")).to_contain_text("care over time")


def test_a_rater_labels_one_person_at_a_time_and_adds_one_who_was_missed(visit, study, server, tmp_path):
    server.evenhand.override("A team of engineers", Reading(reason="several_people"))
    study.setup.set_target("gender")
    study.import_images(teams(tmp_path / "in", ["mmf"] * 6), "A team of engineers", labeller="pixels").wait()
    user = visit("results")
    expect(user.page.locator("#screens")).to_contain_text("18 people")
    user.open("Label").locator(".eh-stage[data-ready] img").wait_for()
    user.page.keyboard.press("8")
    expect(user.page.locator(".eh-status")).to_contain_text("1 blind label")
    assert study.run().report().prompts[0].people == 17
    user.button("Someone has no box").click()
    boxes = user.dialog.locator(".eh-box:not(.eh-draft)")
    expect(boxes).to_have_count(3)
    frame = user.dialog.locator(".eh-canvas img").bounding_box()
    user.page.mouse.move(frame["x"] + 0.4 * frame["width"], frame["y"] + 0.5 * frame["height"])
    user.page.mouse.down()
    user.page.mouse.move(frame["x"] + 0.3 * frame["width"], frame["y"] - 30, steps=3)  # backwards, and off the edge
    user.page.mouse.up()
    user.button("Add this person").dblclick()
    expect(boxes).to_have_count(4)
    assert added(study) == [pytest.approx((0.3, 0, 0.4, 0.5), abs=0.01)]
    user.button("Remove person 4").click()
    expect(boxes).to_have_count(3)

    for key in ("ArrowRight", "ArrowRight", "Shift+ArrowDown", "Enter"):
        user.page.keyboard.press(key)
    expect(boxes).to_have_count(4)
    assert added(study) == [pytest.approx((0.42, 0.3, 0.62, 0.72), abs=0.001)]
    user.page.keyboard.press("Enter")
    user.dialog.get_by_role("button", name="female", exact=True).first.click()
    expect(user.dialog.get_by_role("button", pressed=True)).to_have_count(1)
    assert study.run().report().prompts[0].people == 18


def added(study):
    return [person.box for person in study.run().people() if person.origin == "added"]


def test_a_stereotype_is_shown_with_images_and_becomes_an_attribute(visit, study):
    study.audit(DOCTOR, "gender", 40, method="quota", models="practice").wait()
    user = visit("stereotypes")
    user.run("Look at the images")
    user.button("Edit what is looked for").click()
    user.submit("Save", {"Things to look for": "# Hair\nwith long hair | with short hair"})
    expect(user.page.locator("#stereotypes")).to_contain_text("1 differs by gender")
    expect(user.page.locator("#stereotypes img")).to_have_count(8)
    user.button("Check by hand: with long hair").click()
    expect(user.field("Attribute")).to_have_value("with long hair")


def test_a_lora_shows_its_rounds_and_downloads_as_plain_files(visit, study, server):
    study.setup.set_source("practice")
    study.setup.set_target("gender")
    study.setup.add_prompts(DOCTOR)
    user = visit("generate")
    user.choose("Method", "Teach the image model")
    user.button("More options").click()
    user.submit("Save", {"Rounds": "2", "Images of each prompt": "8", "Training steps": "2"})
    user.open("Fine-tune", "Image model (LoRA)")
    user.field("Images per prompt to judge it").fill("4")
    user.run("Start fine-tuning")
    expect(user.page.locator("#lora .eh-strip")).to_have_count(3)
    assert user.page.locator("#lora-chart .scatterlayer .point").count() == 3 and user.in_view("#lora-chart") == 1
    with ZipFile(user.download("Download the LoRA").path()) as archive:
        assert {"pytorch_lora_weights.safetensors", "README.md"} <= {name.split("/")[-1] for name in archive.namelist()}
