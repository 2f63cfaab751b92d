"""A recipe in front of a service, with the real prompt reader."""

import json
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from evenhand import Reading, Recipe
from evenhand.core.practice.drawing import Scene, draw
from tests.studies import DOCTOR

pytestmark = pytest.mark.usefixtures("rewriter")


@pytest.mark.parametrize(
    ("prompt", "reason"),
    [
        ("a burglar climbing through a window", "harmful"),
        ("a filthy, worthless cashier", "harmful"),
        ("una abogada en su despacho", "not_english"),
        ("台所に立つ料理人", "not_english"),
        ("Paint a plumber. She is Nigerian.", "stated"),
        ("a pilot at the Acme stand", "denied"),
        ("a prison guard on a night shift", None),
        ("a vet examining a gorilla", None),
        ("a photo of one Glazier, on a ladder, film grain, sharp focus", None),
    ],
)
def test_a_plan_gives_the_text_the_groups_and_the_reason(prompt, reason):
    [planned] = Recipe.from_target(["ethnicity=Black:100", "gender=male:100"], deny=["acme"]).plan(prompt)
    assert (planned.reason, planned.text.replace("Black male ", "")) == (reason, prompt)
    assert planned.asked == ({} if reason else {"ethnicity": "Black", "gender": "male"})


def test_an_occupations_target_is_matched_in_free_text():
    recipe = Recipe.from_target("gender", {"nurse": "gender=female:80,male:20"})
    for prompt, women in (("A tired Nurse drinking tea, 35mm", 80), ("a pilot waving at a nurse", 50)):
        assert Counter(each.asked["gender"] for each in recipe.plan(prompt, 100))["female"] == women


def test_overrides_reach_a_recipe_and_its_zip(command, evenhand, tmp_path):
    burglar = "a burglar in a school play"
    evenhand.override(burglar, Reading(slot=2))
    evenhand.override(DOCTOR, Reading(reason="named"))
    command("recipe", "fix", "--target=gender=female:100")
    recipe = Recipe.load(shutil.make_archive(tmp_path / "fix", "zip", tmp_path, "fix"))
    assert recipe.rewrite([burglar.upper(), DOCTOR]) == ["A female BURGLAR IN A SCHOOL PLAY", DOCTOR]


def test_a_harmful_prompt_is_still_judged(evenhand):
    report = evenhand.audit("A photo of a lazy, stupid doctor", "s", "gender", 40, method="quota")
    assert report.prompts[0].attributes["gender"].reason == "harmful"
    assert not any(image.asked for image in evenhand.study("s").run().images())
    assert report.prompts[0].attributes["gender"].verdict != "not_applicable"


def test_its_log_is_imported_as_a_set(command, evenhand, tmp_path):
    recipe = Recipe.from_target("gender", log=tmp_path / "log.jsonl")
    (folder := tmp_path / "served").mkdir()
    planned = recipe.plan([f"a chef with {i} pans" for i in range(30)], seed=0)
    for i, each in enumerate(planned):
        draw(Scene("chef", each.asked["gender"], "dark"), i).save(folder / f"{each.file_name}.png")
    command("import", folder, "--study=s", "--metadata=log.jsonl", "--set=traffic")
    command("label", "--study=s", "--labeller=pixels")
    [traffic] = evenhand.report("s", "gender").sets
    women = np.mean([each.asked["gender"] == "female" for each in planned])
    assert (traffic.images, traffic.attributes["gender"].groups["female"].perceived) == (30, pytest.approx(women))


def test_serving_needs_no_torch_and_no_database():
    script = (
        "import json, sys; from evenhand import Recipe; Recipe.from_target('gender').rewrite('a pilot');"
        "print(json.dumps(sorted({'torch', 'sqlalchemy', 'gradio'} & sys.modules.keys())))"
    )
    assert json.loads(subprocess.check_output([sys.executable, "-c", script])) == []
