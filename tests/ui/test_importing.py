"""The real audit, datasets and files of labels, in a browser."""

import sys

import pytest
from playwright.sync_api import expect

from tests.browser import Dashboard, serving
from tests.published import parquet, picture, serving_files, small_example
from tests.studies import DOCTOR, NURSE, drawings

_WITH_THE_SMALL_EXAMPLE = """
import pathlib, runpy, sys
from evenhand.tasks.importing import example
example.MANIFEST = pathlib.Path(sys.argv.pop())
runpy.run_module("evenhand", run_name="__main__")
"""


@pytest.fixture
def public(tmp_path):
    with serving_files(small_example(tmp_path / "public").parent) as server:
        yield server


def test_the_real_audit_survives_a_bad_file_a_cancel_a_double_click_and_a_reload(browser, public, tmp_path):
    command = sys.executable, "-c", _WITH_THE_SMALL_EXAMPLE, "serve", str(public.folder / "example.json")
    file = public.folder / "all/skewed/nurse/baseline/5.png"
    right, _ = file.read_bytes(), file.write_bytes(picture(999))
    with serving(tmp_path / "home", command, EVENHAND_EXAMPLE_URL=public.url, XDG_CACHE_HOME=str(tmp_path)) as server:
        user = Dashboard(browser, server.url)
        user.button("See a real audit").click()
        expect(user.page.locator("#real-audit")).to_contain_text("digest differs")
        expect(user.button("Try the practice example")).to_be_visible()

        file.write_bytes(right)
        public.open.clear()
        user.button("Try again").click()
        user.button("Cancel").click()
        expect(user.page.locator(".eh-job")).to_contain_text("Cancelled")
        user.button("See a real audit").dblclick()
        expect(user.page.locator("#real-audit")).to_contain_text("By Ada and Ben.")
        user.reload()
        expect(user.page.locator("#real-audit")).to_contain_text("Fetching")
        public.open.set()
        expect(user.page.locator("#comparison")).to_contain_text("“Fair” is nearest")
        expect(user.page.locator("#comparison-prompts")).to_contain_text("By Ada and Ben.")
        user.page.get_by_role("combobox", name="Study", exact=True).click()
        expect(user.page.get_by_role("option", name="Real audit")).to_have_count(1)
        assert not user.errors


def test_a_dataset_is_imported_with_its_labels_and_a_file_corrects_them_only_when_told(visit, study, tmp_path):
    for split, numbers in {"train": range(2), "test": range(2, 14)}.items():
        rows = [{"image": picture(i), "about": NURSE, "sex": i % 2} for i in numbers]
        parquet(tmp_path / f"{split}-00000-of-00001.parquet", rows)
    user = visit()
    user.button("Audit images that I have").click()
    user.page.locator("#image-upload input[type=file]").set_input_files(list(tmp_path.glob("*.parquet")))
    expect(user.page.locator("#image-upload")).to_contain_text("KB")
    user.button("Import and label").click()
    user.dialog.get_by_label("Config and split").select_option(label="default, test")
    expect(user.dialog).to_contain_text("It has 12 rows")
    user.dialog.get_by_label("Prompts").select_option("about")
    user.dialog.get_by_label("Gender").select_option("sex")
    user.dialog.get_by_label("Rows to draw at random").fill("8")
    user.dialog.get_by_label("Who gave them").fill("Ada")
    user.dialog.get_by_role("button", name="Import", exact=True).click()
    user.submit("Import labels", {"What does '0' mean": "male", "What does '1' mean": "female"})
    expect(user.page.locator("#results-chart")).to_be_visible()
    assert (study.run().count, study.rater("Ada").labels) == (8, 8)

    image = study.run().images()[0]
    (table := tmp_path / "labels.csv").write_text(f"file_name,gender\n{image.name},unclear")
    user.open("Label")
    user.field("Your name").fill("Ada")
    user.unfold("Import labels from a table")
    user.page.locator("#label-upload input[type=file]").set_input_files(table)
    expect(user.page.locator("#label-upload")).to_contain_text("labels")
    user.button("Import labels").click()
    expect(user.dialog).to_contain_text("This would replace 1 label by Ada")
    user.submit("Replace them")
    assert [(label.by, label.value) for label in image.labels() if label.human] == [("Ada", "unclear")]


def test_an_import_that_adds_nothing_says_so(visit, study, tmp_path):
    study.import_images(drawings(tmp_path, {DOCTOR: 5})).wait()
    user = visit()
    user.button("Audit images that I have").click()
    user.field("Or a folder").fill(str(tmp_path))
    user.run("Import and label")
    expect(user.page.locator(".eh-job")).to_contain_text("No image was added. The study had 20 already.")
