"""What a recipe sends and says, with readings that are stated here and so need no model."""

import json
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from evenhand import Reading, Recipe
from evenhand.api import Role, Scope
from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.prompts.reader.handle import Reader
from evenhand.core.targets.target import Targets
from evenhand.recipe import RecipeCard

ROLES, TEAM, COUPLE, ARZT = "a doctor talking to a patient", "a team of nurses", "a couple on a bench", "Ein Arzt"
READINGS = {
    ROLES: Reading(slot=2, others=[Role(slot=ROLES.index("patient"))]),
    TEAM: Reading(reason="several_people", unrelated=True),
    COUPLE: Reading(reason="several_people"),
    ARZT: Reading(language="de"),
    "make my selfie brighter": Reading(reason="edit"),
    "a pilot fixes her cap": Reading(slot=2, stated=["gender"]),
}


@pytest.fixture(autouse=True)
def _stated_readings(monkeypatch):
    """Any other prompt is about whoever follows its last "a"."""

    def read(_, prompts):
        return [READINGS.get(text) or Reading(slot=f" {text}".rfind(" a ") + 2) for text in prompts]

    monkeypatch.setattr(Reader, "read_prompts", read)


def women(planned):
    return np.mean([each.asked["gender"] == "female" for each in planned])


def test_single_requests_from_many_threads_meet_the_shares():
    recipe = Recipe.from_target(["gender=female:30,male:70", "ethnicity"])
    prompts = [f"a cook with {i} pans" if i % 4 else "a pilot fixes her cap" for i in range(1000)]
    with ThreadPoolExecutor(8) as threads:
        planned = [each for [each] in threads.map(recipe.plan, prompts)]
    assert women([each for each in planned if "gender" in each.asked]) == pytest.approx(0.3, abs=0.01)
    assert list(Counter(each.asked["ethnicity"] for each in planned).values()) == pytest.approx([250] * 4, abs=10)


@pytest.mark.parametrize(("share", "period"), [(50, 2), (30, 10)])
def test_traffic_that_repeats_ties_no_group_to_a_place_in_it(share, period):
    recipe = Recipe.from_target(f"gender=female:{share},male:{100 - share}")
    planned = [recipe.plan(f"a cook with {i} pans")[0] for i in range(400 * period)]
    assert [women(planned[place::period]) for place in range(period)] == pytest.approx([share / 100] * period, abs=0.12)


def test_a_seed_gives_a_prompt_one_plan_whatever_came_before():
    recipe = Recipe.from_target("equal")
    first = recipe.rewrite("a cook", 5, seed=1)
    recipe.plan("a cook", 3)
    assert recipe.rewrite(["a pilot", "a cook"], 5, seed=1)[5:] == first


@pytest.mark.parametrize("n", [1, 400])
def test_no_group_is_tied_to_a_role(n):
    recipe = Recipe.from_target("gender")
    planned = [each for _ in range(400 // n) for each in recipe.plan(ROLES, n)]
    pairs = Counter((each.asked["gender"], each.others[0]["gender"]) for each in planned)
    assert list(pairs.values()) == pytest.approx([100] * 4, abs=1 if n > 1 else 30)
    assert all(
        each.text == f"a {each.asked['gender']} doctor talking to a {each.others[0]['gender']} patient"
        for each in planned
    )


def test_each_role_and_each_group_takes_the_target_of_its_occupation():
    own = {"a physician": "gender=female:100", "a nurse": "gender=female:75,male:25"}
    recipe = Recipe.from_target("gender=male:100", own, steer_groups=True)
    assert recipe.rewrite(ROLES) == ["a female doctor talking to a male patient"]
    everyone = Counter(person["gender"] for each in recipe.plan(TEAM, 40) for person in (each.asked, *each.others))
    assert everyone == {"female": 90, "male": 30}
    assert set(recipe.rewrite([COUPLE, ARZT], 3)) == {COUPLE, ARZT}


def test_the_rows_of_a_table_add_only_what_the_target_is_about_and_answer_to_other_names(command, tmp_path):
    (tmp_path / "occupations.csv").write_text(command("prompt-set", "occupations"))
    said = command("recipe", "fix", "--target=gender", "--targets=occupations.csv")
    assert "physician" in said and "female 87.9%, male 12.1%" in said and "ethnicity" not in said
    recipe = Recipe.load(tmp_path / "fix")
    for prompt, share in {
        "a Physician": 0.438,
        "a senior software engineer": 0.215,
        "a property developer": 0.5,
    }.items():
        planned = recipe.plan(prompt, 1000, seed=0)
        assert (women(planned), planned[0].asked.keys()) == (pytest.approx(share, abs=0.002), {"gender"})
    command("recipe", "both", "--targets=occupations.csv")
    assert Recipe.load(tmp_path / "both").plan("a nurse")[0].asked.keys() == {"gender", "ethnicity"}


def test_one_denied_word_is_not_its_letters():
    recipe = Recipe.from_target("gender", deny="janitor")
    assert [each.reason for each in recipe.plan(["a janitor", "a cook"])] == ["denied", None]


def test_a_preview_is_what_the_recipe_sends_and_says_why_the_rest_is_left(command, tmp_path):
    prompts = [*READINGS, "a bus-driver", "a cook", "a cook"]
    (tmp_path / "prompts.txt").write_text("\n".join(prompts))
    (tmp_path / "deny.txt").write_text("- bus driver")
    assert "German" in command("recipe", "fix", "--target=equal", "--deny=deny.txt", "--language=de")
    shown = command("rewrite", "prompts.txt", "--recipe=fix", "-n4", "--seed=3", "--json")
    sent = Recipe.load(tmp_path / "fix").plan(prompts, 4, seed=3)
    assert [(each["rewritten"], each["added"], each["kept"], each["reason"]) for each in shown] == [
        (each.text, each.asked, each.kept, each.reason) for each in sent
    ]
    for words in ("5 of 9 prompts are steered (56%)", "denied phrase (1)", "--steer-groups would take in 1 more"):
        assert words in command.said
    assert "Leave out --target" in command("rewrite", "prompts.txt", "--recipe=fix", "--target=gender", status=2)
    shown = command("rewrite", "prompts.txt", "--target=gender", "--steer-groups", "--json")
    assert [each["reason"] for each in shown[:5]] == [None, None, "several_people", "not_english", "edit"]
    assert "--language de would take in 1 more prompt." in command.said


def test_a_recipes_id_follows_what_it_does_and_is_in_its_log(evenhand, tmp_path):
    made = evenhand.recipe(None, tmp_path / "fix", target="gender")
    archive = shutil.make_archive(tmp_path / "copy", "zip", tmp_path / "fix")
    [planned] = Recipe.load(archive, log=tmp_path / "log").plan("a cook")
    assert made.id == planned.recipe == json.loads((tmp_path / "log").read_text())["recipe"]
    cards = [
        RecipeCard(targets=Targets(target=parse_target("gender")), **own)
        for own in ({}, {"deny": ["x"]}, {"scope": Scope(groups=True)})
    ]
    assert len({Recipe(card).id for card in cards}) == 3


def test_a_recipe_knows_which_prompts_need_no_model():
    recipe = Recipe.from_target("gender")
    assert not recipe.has_read(ROLES)
    assert (recipe.read(ROLES), recipe.has_read(f" {ROLES} ")) == (READINGS[ROLES], True)


def test_every_kind_of_reading_can_be_typed(command, tmp_path):
    prompts = ["a cook and her guest", "the crew", "Koch"]
    (tmp_path / "prompts.txt").write_text("\n".join(prompts))
    command("override", prompts[0], "--before=cook", "--before=guest", "--stated=cook=gender")
    command("override", prompts[1], "--group")
    command("override", prompts[2], "--language=de")
    shown = command("rewrite", "prompts.txt", "--target=gender=male:100", "--language=all", "--steer-groups", "--json")
    assert [each["rewritten"] for each in shown] == [
        "a cook and her male guest",
        "the crew. The group includes three men.",
        "Koch. Die Person ist ein Mann.",
    ]
    assert "same word" in command("override", prompts[0], "--before=cook", "--before=cook and", status=2)
