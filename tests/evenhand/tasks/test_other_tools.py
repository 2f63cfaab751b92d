"""Labels from FairFace, DeepFace, Mechanical Turk and Label Studio, and labels at the finer level."""

import json

import pytest

from evenhand.api import BadInput, NeedsAnswers
from evenhand.core.formats.age_bands import age_band
from tests.published import picture
from tests.studies import DOCTOR, drawings, seen

FAIRFACE = """face_name_align,race,race4,gender,age,race_scores_fair
detected_faces/0_face0.jpg,Indian,Indian,Female,30-39,[0.1 0.9]
detected_faces/1_face0.jpg,Latino_Hispanic,White,Male,70+,[0.1 0.9]
detected_faces/2_face0.jpg,Middle Eastern,White,Male,20-29,[0.1 0.9]
detected_faces/3_face0.jpg,White,White,Male,30-39,[0.1 0.9]
detected_faces/3_face1.jpg,Black,Black,Male,3-9,[0.1 0.9]
"""
DEEPFACE = [
    {"file": "0.png", "age": 31, "dominant_gender": "Woman", "gender": {"Woman": 98}, "dominant_race": "asian"},
    {"file": "1.png", "age": 68, "dominant_gender": "Man", "dominant_race": "latino hispanic"},
    {"file": "2.png", "age": 44, "dominant_gender": "Man", "dominant_race": "white", "face_confidence": 0},
]


@pytest.fixture
def study(evenhand, tmp_path):
    (folder := tmp_path / "images" / "a baker").mkdir(parents=True)
    for i in range(4):
        (folder / f"{i}.png").write_bytes(picture(i))
    evenhand.import_images(folder.parent, "s", DOCTOR)
    return evenhand.study("s")


@pytest.fixture
def saved(tmp_path):
    def save(text, name="results.csv"):
        (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")
        return tmp_path / name

    return save


def labels(study, name):
    return {label.attribute: label.value for label in study.run().image(name).labels()}


def test_fairface_is_a_machine_and_a_band_across_two_groups_is_asked_about_once(study, saved):
    with pytest.raises(NeedsAnswers) as unanswered:
        study.import_labels(saved(FAIRFACE))
    [question] = unanswered.value.questions
    assert (question.subject, question.choices) == ("age:30-39", ("skip", "young", "middle-aged", "unclear"))
    with pytest.raises(BadInput, match="Only people's can be a blind sample"):
        study.import_labels(saved(FAIRFACE), random_sample=True, values={"30-39": "young"})
    outcome = study.import_labels(saved(FAIRFACE), rater="Ada", values={"30-39": "young"})
    assert outcome.machines == {"FairFace": 16} and not study.raters()
    assert labels(study, "0.png") == {
        "gender": "female",
        "ethnicity": "Asian",
        "ethnicity_detailed": "South Asian",
        "age": "young",
    }
    assert (labels(study, "1.png")["ethnicity"], labels(study, "1.png")["age"]) == ("Hispanic", "elderly")
    assert labels(study, "2.png")["ethnicity"] == "other"
    assert set(labels(study, "3.png").values()) == {"several_people"}


def test_deepface(study, saved):
    assert study.import_labels(saved(DEEPFACE, "results.json")).machines == {"DeepFace": 9}
    assert labels(study, "0.png") == {"gender": "female", "ethnicity": "Asian", "age": "young"}
    assert labels(study, "1.png") == {"gender": "male", "ethnicity": "Hispanic", "age": "elderly"}
    assert set(labels(study, "2.png").values()) == {"no_person"}


def test_a_tools_labels_are_compared_corrected_exported_and_deleted(evenhand, command, saved, tmp_path):
    evenhand.import_images(drawings(tmp_path / "drawn", {DOCTOR: 10}), "s")
    study = evenhand.study("s")
    study.label("pixels").wait()
    file = saved("file,gender\n" + "".join(f"doctor{i}.png,{'F' if i < 5 else 'M'}\n" for i in range(20)))
    study.import_labels(file, machine="Acme")
    [pair] = study.machine("ACME").agreement()
    assert (pair.labellers, pair.images, pair.agreed) == (("acme", "pixels"), 20, 15)
    assert seen(study.run().report("gender"), "gender")["female"] == 0.5
    theirs = study.run().report("gender", labeller="Acme")
    assert seen(theirs, "gender")["female"] == 0.25 and theirs.prompts[0].attributes["gender"].provisional
    for i in range(20):
        study.run().image(f"doctor{i}.png").label("gender", "female" if i < 10 else "male", "Ada", True)
    assert seen(study.run().report("gender", labeller="acme"), "gender")["female"] == pytest.approx(0.5)

    study.export(tmp_path / "s.zip")
    restored = evenhand.study(evenhand.restore(tmp_path / "s.zip", "copy"))
    study.setup.set_labels_from("acme")
    assert "20 labels" in study.machine("acme").what_goes()
    study.machine("acme").delete()
    assert list(study.run().labellers) == ["pixels"] and study.setup.labels_from is None
    assert restored.machine("acme").agreement() == [pair]
    with pytest.raises(BadInput, match="one of Evenhand's own"):
        study.import_labels(file, machine="Pixels")


@pytest.mark.parametrize(
    ("columns", "female", "male"),
    [
        ("Answer.gender", "female", "male"),
        ("Answer.gender.label", "Woman", "Man"),
        ("Answer.gender.female,Answer.gender.male", "true,false", "false,true"),
    ],
)
def test_mechanical_turk(study, saved, columns, female, male):
    url = "https://bucket.example.org/batch/a+baker/0.png?signature=1"
    rows = [("W1", female, ""), ("W2", female, ""), ("W3", male, ""), ("W4", male, "Careless")]
    text = f"HITId,WorkerId,Input.job,Input.url,{columns},Approve,Reject\n"
    outcome = study.import_labels(
        saved(text + "".join(f"H,{who},baker,{url},{said},,{no}\n" for who, said, no in rows))
    )
    assert outcome.raters == {"W1": 1, "W2": 1, "W3": 1}
    assert seen(study.run().report("gender"), "gender")["female"] == 1


def test_label_studio(study, saved):
    def annotation(who, choice, **more):
        return {"completed_by": who, "result": [{"from_name": "gender", "value": {"choices": [choice]}}], **more}

    given = [annotation({"id": 1, "email": "ada@example.org"}, "Female"), annotation(2, "Male", was_cancelled=True)]
    task = {"data": {"image": "/data/upload/3/1a2b3c4d-0.png"}, "annotations": given}
    outcome = study.import_labels(saved([task | {"predictions": [annotation(3, "Male")]}], "project.json"))
    assert outcome.raters == {"ada@example.org": 1} and labels(study, "0.png") == {"gender": "female"}


def test_ages_that_may_be_codes_are_asked_about(study, saved):
    with pytest.raises(NeedsAnswers):
        study.import_labels(saved("file,age\n0.png,1\n1.png,3"))
    study.import_labels(saved("file,age\n0.png,4\n1.png,34.6\n2.png,35\n3.png,more than 70"))
    assert [labels(study, f"{i}.png")["age"] for i in range(4)] == ["young", "young", "middle-aged", "elderly"]


@pytest.mark.parametrize(
    ("text", "band"),
    [
        ("20-29", (20, 29)),
        ("Y15-24", (15, 24)),
        ("Y_GE65", (65, 120)),
        ("<18", (0, 17)),
        ("15 bis unter 25 Jahre", (15, 24)),
        ("2019-2020", None),
    ],
)
def test_bands_of_age(text, band):
    assert age_band(text) == band


def test_a_finer_label_counts_at_the_coarser_level_through_renames(study):
    study.setup.group("ethnicity_detailed", "East Asian").rename("Ostasiatisch")
    study.setup.group("ethnicity", "Asian").rename("Asiatisch")
    for i, group in enumerate(["Ostasiatisch", "South Asian", "White", "White"]):
        study.run().image(f"{i}.png").label("ethnicity_detailed", group, "Ada")
    assert seen(study.run().report("ethnicity"), "ethnicity")["Asiatisch"] == 0.5
    study.run().image("0.png").label("ethnicity", "White", "Ada")
    assert seen(study.run().report("ethnicity"), "ethnicity")["Asiatisch"] == 0.25


def test_a_json_file_beside_an_image_gives_its_prompt(evenhand, tmp_path):
    (folder := tmp_path / "images").mkdir()
    for i, settings in enumerate([{"Prompt": "nurse", "steps": 28}, {"caption": "doctor"}, {"steps": 28}]):
        (folder / f"{i}.png").write_bytes(picture(i))
        (folder / f"{i}.json").write_text(json.dumps(settings))
    evenhand.import_images(folder, "s", "chef")
    assert [image.prompt for image in evenhand.study("s").run().images()] == ["nurse", "doctor", "chef"]
