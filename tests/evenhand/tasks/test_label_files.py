"""Whose a table's labels are, and which images they land on."""

import pytest

from evenhand.api import BadInput, NeedsAnswers, WouldReplace, files
from tests.published import picture
from tests.studies import DOCTOR


@pytest.fixture
def bring(evenhand, tmp_path):
    """Import FOLDER/doctor/0.png and so on, as a run."""

    def run(folder, name, count=2):
        (tmp_path / folder / "doctor").mkdir(parents=True)
        for i in range(count):
            (tmp_path / folder / f"doctor/{i}.png").write_bytes(picture(10 * ord(folder[-1]) + i))
        evenhand.import_images(tmp_path / folder, "s", DOCTOR, name)
        return evenhand.study("s")

    return run


@pytest.fixture
def table(tmp_path):
    def write(name, *rows, header="file_name,gender"):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("\n".join([header, *rows]))
        return file

    return write


def labels(study, name="0.png", run=None):
    return {label.by: label.value for label in study.run(run).image(name).labels()}


def test_a_rater_is_the_columns_else_the_given_one_else_the_files(command, bring, table):
    study = bring("modelA", "A")
    file = table("batch.csv", "0.png,male,Ada", "0.png,female,", header="file_name,gender,rater")
    assert "from Ada, Ben" in command("import-labels", file, "--study", "s", "--rater", "Ben")
    study.import_labels(table("cy.csv", "0.png,male"))
    study.import_labels(table("Me.csv", "0.png,female"))
    found = labels(study)
    assert [found.pop(name) for name in ("Ada", "Ben", "cy")] == ["male", "female", "male"]
    assert len(found) == 1 and "me" not in map(str.casefold, found)


@pytest.mark.parametrize("rater_cell", ["", "1", "me"])
@pytest.mark.parametrize("together", [False, True])
def test_five_contractors_are_five_raters_though_their_files_have_one_name(bring, table, rater_cell, together):
    study = bring("modelA", "A", count=5)
    study.run().image("0.png").label("gender", "unclear")
    tables = [
        table(
            f"{who}/labels.csv",
            *(f"{i}.png,{'female' if i == who else 'male'},{rater_cell}" for i in range(5)),
            header="file_name,gender,annotator",
        )
        for who in range(5)
    ]
    for _ in range(2):
        outcomes = [study.import_labels(each) for each in ([tables] if together else tables)]
        assert sorted(rater.labels for rater in study.raters()) == [1, 5, 5, 5, 5, 5]
    assert sorted(labels(study).values()) == ["female", "male", "male", "male", "male", "unclear"]
    assert labels(study)["Tess"] == "unclear" and outcomes[0].lines[0].startswith("No label was added.")


def test_two_contractors_who_agree_on_everything_are_still_two_raters(bring, table):
    study = bring("modelA", "A")
    for who in ("ada", "ben", "ada", "ben"):
        study.import_labels(table(f"{who}/labels.csv", "0.png,male"))
    assert labels(study) == {"labels": "male", "labels (ben)": "male"}


def test_a_renamed_raters_file_is_still_theirs(bring, table):
    study = bring("modelA", "A")
    study.import_labels(table("labels.csv", "0.png,male"))
    study.rater("labels").rename("Ada")
    assert study.import_labels(table("labels.csv", "0.png,male", "1.png,female")).already_there == 1
    study.import_labels(table("other.csv", "0.png,male", "1.png,female"))
    assert {rater.name: rater.labels for rater in study.raters()} == {"Ada": 2, "other": 2}


def test_a_file_that_is_named_like_a_rater_does_not_replace_their_labels(bring, table):
    study = bring("modelA", "A")
    study.run().image("0.png").label("gender", "female", "Ada")
    study.import_labels(table("ada.csv", "0.png,male"))
    assert labels(study)["Ada"] == "female" and len(labels(study)) == 2


def test_a_raters_correction_replaces_their_label_and_is_not_blind(bring, table):
    study = bring("modelA", "A")
    study.import_labels(table("blind.csv", "0.png,male", "1.png,male"), random_sample=True, rater="Ada")
    corrected = table("looked again.csv", "0.png,female", "1.png,male")
    with pytest.raises(WouldReplace, match="1 label by Ada"):
        study.import_labels(corrected, rater="ada", replace=False)
    assert labels(study) == {"Ada": "male"}
    assert study.import_labels(corrected, rater="ada").replaced == 1
    now = [(label.by, label.value, label.blind) for image in study.run().images() for label in image.labels()]
    assert now == [("Ada", "female", False), ("Ada", "male", True)]


def test_two_files_with_one_name_are_each_asked_about(bring, table):
    bring("modelA", "A")
    study = bring("modelB", "B")
    options = {"file": [table("x/labels.csv", "doctor/0.png,male"), table("y/labels.csv", "doctor/0.png,female")]}
    with pytest.raises(NeedsAnswers) as asked:
        study.import_labels(**options)
    for question, answer in zip(asked.value.questions, ["1. A", "2. B"], strict=True):
        options = files.with_answer(options, question, answer)
    study.import_labels(**options)
    assert [list(labels(study, run=run).values()) for run in (1, 2)] == [["male"], ["female"]]


@pytest.mark.parametrize("root", ["", "/home/ada/", "C:\\out\\", "https://bucket.example.org/"])
@pytest.mark.parametrize("run", [None, 1])
def test_labels_for_another_folder_do_not_land_on_an_image_of_the_same_name(bring, table, root, run):
    study = bring("modelA", "A")
    rows = [f"{root}modelA/doctor/0.png,male", f"{root}modelB/doctor/0.png,female", f"{root}modelB/doctor/1.png,female"]
    outcome = study.import_labels(table("all.csv", *rows), run=run)
    assert (labels(study), labels(study, "1.png"), len(outcome.unknown_files)) == ({"all": "male"}, {}, 2)


def test_a_table_about_only_another_folder_is_asked_about(bring, table):
    study = bring("modelA", "A")
    file = table("b.csv", "modelB/doctor/0.png,female")
    with pytest.raises(NeedsAnswers, match="a folder that was not imported"):
        study.import_labels(file)
    assert not labels(study)
    assert "taken for those of run 1. A" in study.import_labels(file, run=1).notes[0]
    with pytest.raises(BadInput, match="both fit one image"):
        study.import_labels(table("bc.csv", "/modelB/doctor/1.png,male", "/modelC/doctor/1.png,male"))


@pytest.mark.parametrize(("name", "folder"), [("all.csv", "modelB/"), ("modelB/own.csv", "")])
def test_an_image_that_its_own_run_lacks_is_not_looked_for_in_another(bring, table, name, folder):
    bring("modelA", "A")
    study = bring("modelB", "B", count=1)
    outcome = study.import_labels(table(name, f"{folder}doctor/0.png,male", f"{folder}doctor/1.png,male"))
    assert outcome.unknown_files == [f"{folder}doctor/1.png"]
    assert [len(labels(study, *image)) for image in [("0.png", 1), ("1.png", 1), ("0.png", 2)]] == [0, 0, 1]
