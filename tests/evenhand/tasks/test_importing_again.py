"""What an import takes for an image that the study has, and what it does to that image's prompt."""

import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from evenhand.api import BadInput
from evenhand.storage.image_files import png
from tests.published import picture
from tests.studies import DOCTOR, NURSE, Inline

BLACK, PLACEHOLDER = png(Image.new("RGB", (8, 8))), png(Image.new("RGB", (8, 8), "grey"))


def folder_of(folder, files):
    """Each file is given as its bytes, or as the number of a picture."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else picture(content))
    return folder


def stored(evenhand):
    return sorted((run.title, image.prompt, image.name) for run in evenhand.study("s").runs() for image in run.images())


@pytest.mark.parametrize("pattern", ["*/{prompt}/*", "{run}/{prompt}/*"])
def test_a_prompt_for_images_without_one_replaces_no_prompt(evenhand, tmp_path, pattern):
    folder = folder_of(tmp_path / "in", {f"A/{DOCTOR}/0.png": 0, f"A/{DOCTOR}/1.png": BLACK, "loose.png": 2})
    evenhand.import_images(folder, "s", pattern=pattern)
    before = stored(evenhand)
    again = evenhand.import_images(folder, "s", NURSE)
    assert stored(evenhand) == sorted([*before, ("imported", NURSE, "loose.png")])
    assert len(again.other_prompt) == 2 and "--replace-prompts" in again.summary


def test_a_stored_prompt_is_replaced_only_on_request(command, evenhand, tmp_path):
    folder_of(tmp_path / "in", {f"{DOCTOR}/0.png": 0, f"{DOCTOR}/1.png": 1})
    importing = ("import", "in", "--study", "s", "--pattern", "{prompt}/*")
    command("import", "in", "--study", "s", "--prompt", NURSE)
    assert "No image was added" in command(*importing)
    assert [prompt for _, prompt, _ in stored(evenhand)] == [NURSE, NURSE]
    assert "Replaced the prompt of 2 images." in command(*importing, "--replace-prompts")
    assert [prompt for _, prompt, _ in stored(evenhand)] == [DOCTOR, DOCTOR]


@pytest.mark.parametrize("same", [BLACK, PLACEHOLDER], ids=["black", "placeholder"])
@pytest.mark.parametrize("replace", [False, True])
def test_an_identical_image_belongs_to_each_prompt_and_run_that_gave_it(evenhand, tmp_path, same, replace):
    imports = [("A", DOCTOR, "a/doctor"), ("A", NURSE, "a/nurse"), ("B", DOCTOR, "b/doctor")]
    for _ in range(2):
        for run, prompt, folder in imports:
            folder_of(tmp_path / folder, {"0.png": same})
            evenhand.import_images(tmp_path / folder, "s", prompt, run, replace_prompts=replace)
        assert stored(evenhand) == [(run, prompt, "0.png") for run, prompt, _ in imports]


def test_two_uploads_keep_their_own_blocked_images(evenhand, tmp_path):
    study = evenhand.create_study("s")
    for i, prompt in [*enumerate([DOCTOR, NURSE])] * 2:
        folder = folder_of(tmp_path / str(i), {"0.png": BLACK, "1.png": i})
        study.import_images(list(folder.iterdir()), prompt).wait()
    assert stored(evenhand) == [("imported", prompt, name) for prompt in (DOCTOR, NURSE) for name in ("0.png", "1.png")]


def test_a_folder_is_known_when_it_or_its_run_is_renamed_or_it_is_imported_from_further_up(evenhand, tmp_path):
    folder = folder_of(tmp_path / "all/A", {"0.png": 0, "1.png": 1, "2.png": BLACK})
    evenhand.import_images(folder, "s", DOCTOR, "A")
    assert evenhand.import_images(shutil.copytree(folder, tmp_path / "moved"), "s", NURSE, "A").added == 0
    evenhand.study("s").run().rename("Model A")
    assert evenhand.import_images(tmp_path / "all", "s", DOCTOR, pattern="{run}/*").added == 0
    assert len(stored(evenhand)) == 3


_FILES = st.dictionaries(st.sampled_from(["0.png", "1.png", "2.png"]), st.sampled_from([0, 1, 2, BLACK]), min_size=1)


@settings(max_examples=15)
@given(st.lists(st.tuples(_FILES, st.sampled_from([DOCTOR, NURSE]), st.sampled_from("AB")), min_size=1, max_size=3))
def test_no_import_changes_what_is_there_and_repeating_one_adds_nothing(tmp_path_factory, imports):
    evenhand = Inline((root := tmp_path_factory.mktemp("imports")) / "home")
    evenhand.create_study("s")
    for i, (files, prompt, run) in enumerate(imports):
        before = stored(evenhand)
        outcome = evenhand.import_images(folder_of(root / str(i), files), "s", prompt, run)
        assert set(before) <= set(stored(evenhand)) and len(stored(evenhand)) == len(before) + outcome.added
        assert outcome.added + len(outcome.already_there) + len(outcome.skipped) == len(files)
    for i, (_, prompt, run) in enumerate(imports):
        assert evenhand.import_images(root / str(i), "s", prompt, run).added == 0


def test_a_job_says_when_it_skipped_files_or_added_nothing(evenhand, tmp_path):
    study, folder = evenhand.create_study("s"), folder_of(tmp_path / "in", {"0.png": 0})

    def status():
        (job := study.import_images(folder, DOCTOR)).wait()
        return job.status.text

    assert [status(), status()] == ["Done.", "Done. No image was added. The study had 1 already."]
    folder_of(folder, {"1.png": 1, "1 copy.png": 1, "2.png": b"broken"})
    assert status() == "Done. Added 1 image. The study had 1 already. Skipped 2 files."


def test_importing_again_finishes_a_run_whose_job_was_dismissed(evenhand, tmp_path):
    study, folder = evenhand.create_study("s"), folder_of(tmp_path / "in", {"0.png": 0})
    study.import_images(folder, DOCTOR).wait()
    evenhand.workspace.runs.start(study.run()._id, "a job that is gone")
    study.import_images(folder, DOCTOR, labeller="pixels").wait()
    assert study.run().status == "complete" and list(study.run().labellers) == ["pixels"]


def test_deeper_folders_are_never_pooled_unasked(evenhand, tmp_path):
    folder = folder_of(tmp_path / "in", {f"A/{DOCTOR}/baseline/0.png": 0, f"A/{DOCTOR}/controlled/0.png": 1})
    with pytest.raises(BadInput, match=r"Use \{run\}/\{prompt\}/\{run\}/\* to keep them apart"):
        evenhand.import_images(folder, "s", pattern="{run}/{prompt}/*")
    for pattern in ("{run}/{prompt}/{run}/*", "{run}/{prompt}/**"):
        evenhand.import_images(folder, "s", pattern=pattern)
    runs = {run.title: run.count for run in evenhand.study("s").runs()}
    assert runs == {"A, baseline": 1, "A, controlled": 1, "A": 2}


def test_names_that_are_not_utf_8_are_imported_and_found_by_tables(evenhand, tmp_path):
    old = os.fsdecode("café".encode("cp1252"))
    folder = folder_of(tmp_path / "in", {f"{old}/{old}.png": 0, "caf\udc81.png": 1, f"{old}.png": 2, "café.png": 3})
    assert evenhand.import_images(folder, "s", DOCTOR).added == 4
    (table := tmp_path / f"{old}.csv").write_text("file_name,gender\ncafé/café.png,female", "utf-8")
    assert evenhand.import_labels(table, "s").raters == {"café": 1}
    with pytest.raises(BadInput, match="café is not in UTF-8"):
        evenhand.import_images(folder / old, "s", DOCTOR)


def test_a_table_gives_its_dates_to_images_whose_prompts_come_from_elsewhere(evenhand, tmp_path):
    folder = folder_of(tmp_path / "in", {"0.png": 0, "1.png": 1})
    (folder / "metadata.csv").write_text("file_name,prompt,time\n0.png,,3.2\n1.png,,4.1")
    assert "holds no dates" in evenhand.import_images(folder, "durations", DOCTOR).notes[0]
    (folder / "metadata.csv").write_text("file_name,prompt,time\n0.png,,02/03/2026\n1.png,,13/03/2026")
    evenhand.import_images(folder, "s", DOCTOR, into_set="all")
    evenhand.label("s", "pixels")
    assert [point.label for point in evenhand.study("s").set("all").trend("gender").points] == [
        "2026-03-02",
        "2026-03-13",
    ]
