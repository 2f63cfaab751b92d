"""One comparison, whichever call asks for it, with every kind of target and with runs that have changed since."""

import pytest

from evenhand.api import BadInput, choices
from evenhand.core.practice.drawing import Scene, draw
from tests.studies import DOCTOR, NURSE, Inline, generators, teams


@pytest.fixture
def compared(evenhand):
    evenhand.compare(DOCTOR, "s", "gender", 20, ["quota", "adaptive"])
    return evenhand.study("s")


def test_a_comparison_measures_its_own_images_in_a_workspace_that_has_people(evenhand, tmp_path):
    """Each person takes a subject's id, so from then on an image and its main subject have different ones."""
    evenhand.import_images(teams(tmp_path / "teams", ["mmf", "ff"]), "teams", DOCTOR)
    evenhand.label("teams", "pixels", everyone=True)
    elsewhere = Inline(tmp_path / "elsewhere")
    found, expected = (each.compare(DOCTOR, "s", "gender", 8, ["quota"]).outcomes for each in (evenhand, elsewhere))
    for measure in ("prompt_similarity", "baseline_similarity", "diversity"):
        assert [getattr(each, measure) for each in found] == pytest.approx([getattr(e, measure) for e in expected])


def test_a_comparison_names_a_deleted_method_and_weighs_the_rest(compared):
    title = compared.comparison().outcomes[1].title
    compared.run(2).delete()
    found = compared.comparison()
    assert [each.run for each in found.outcomes] == [1, 3] and [each.run for each in found.deleted] == [2]
    assert found.recommended == 3 and found.reason.startswith(f"This comparison has lost run 2 ({title})")


@pytest.mark.parametrize("deleted", [[1], [2, 3], [1, 2, 3]])
def test_a_comparison_without_its_baseline_or_its_methods_stays_and_recommends_nothing(compared, deleted):
    for number in deleted:
        compared.run(number).delete()
    found = compared.comparison()
    assert found.recommended is None and all(f"run {number} (" in found.reason for number in deleted)
    assert len(found.outcomes) == 3 - len(deleted)


def test_a_renamed_group_is_still_one_group_with_that_of_another_study_or_a_saved_report(evenhand, tmp_path):
    for name in ("renamed", "plain"):
        evenhand.audit([DOCTOR, NURSE], name, "gender=female:70,male:30", 20)
    (saved := tmp_path / "saved.json").write_text(evenhand.report("renamed").model_dump_json())
    gap = evenhand.diff("plain", "renamed").before.gap
    evenhand.study("renamed").setup.group("gender", "female").rename("woman")

    for sides in (["plain", "renamed"], ["renamed", "plain"], [saved, "renamed"], ["renamed", saved]):
        for target in (None, "gender=female:70,male:30"):
            found = evenhand.diff(*sides, target, margin=0.5)
            assert (found.verdict, found.before.gap, found.after.gap) == ("no_change", *[pytest.approx(gap)] * 2)


def labelled(evenhand, folder):
    evenhand.import_images(folder, "s", pattern="{run}/{prompt}/*")
    evenhand.label("s", "pixels")


def test_rank_diff_and_compare_give_one_result_for_one_pair(evenhand):
    compared = evenhand.compare([DOCTOR, NURSE], "s", "gender", 30, ["quota"])
    ranked, diffed = evenhand.rank("s", runs=[2, 1]), evenhand.diff("s:1", "s:2")
    assert ranked == diffed and ranked.verdict == "better" and ranked.runs[0].better_than == ["Baseline"]
    assert (compared.summary, compared.reason, compared.moved) == (ranked.summary, ranked.reason, ranked.moved)
    assert evenhand.rank("s", baseline=2) == evenhand.diff("s:2", "s:1")


def test_each_run_of_a_ranking_stands_to_the_baseline_as_in_a_diff(evenhand, tmp_path):
    counts = {"a": (20, 20), "b": (21, 19), "c": (12, 28), "d": (1, 39)}
    labelled(evenhand, generators(tmp_path / "in", {run: {"doctor": d, "nurse": n} for run, (d, n) in counts.items()}))
    found = evenhand.rank("s", "gender", baseline="a")
    assert not found.passed
    for run in found.as_given[1:]:
        alone = evenhand.diff("s:a", f"s:{run.name}", "gender")
        assert run.change == alone.as_given[1].change.model_copy(update={"needed": None})
        is_explained = any(f"“{run.name}” is worse" in note for note in found.notes)
        assert alone.verdict != "worse" or run.name in found.before.better_than or is_explained


def test_one_chosen_run_is_no_ranking(compared):
    for runs in ([2], [2, 2]):
        with pytest.raises(BadInput, match="at least two runs"):
            compared.rank(runs=runs)


def test_a_joint_target_counts_where_each_attribute_alone_is_met(evenhand, tmp_path):
    pairs = {"met": ("dark", "light"), "swapped": ("light", "dark")}
    for run, tones in pairs.items():
        (folder := tmp_path / "in" / run / "doctor").mkdir(parents=True)
        for i in range(40):
            draw(Scene("doctor", ("female", "male")[i % 2], tones[i % 2]), i).save(folder / f"{i}.png")
    labelled(evenhand, tmp_path / "in")
    joint = "gender&skin_tone=female&dark:50,male&light:50"
    assert evenhand.diff("s:met", "s:swapped", joint).verdict == "worse"
    assert evenhand.rank("s", joint).runs[0].better_than == ["swapped"]
    assert "skin_tone&gender" in set(evenhand.rank("s", joint).to_dataframe("prompt").attribute)


def test_a_target_for_one_prompt_leaves_the_others_theirs(evenhand, tmp_path):
    counts = {"old": {"doctor": 20, "nurse": 36, "chef": 8}, "new": {"doctor": 0, "nurse": 36, "chef": 8}}
    labelled(evenhand, generators(tmp_path / "in", counts))
    setup = evenhand.study("s").setup
    setup.set_target("gender")
    setup.prompt("chef").set_target("gender=female:20,male:80")
    own = {"Nurse.": "gender=female:90,male:10"}
    wanted = {"doctor": 0.5, "nurse": 0.9, "chef": 0.2}

    report = evenhand.study("s").run().report(prompt_targets=own)
    assert {each.prompt: each.attributes["gender"].groups["female"].target for each in report.prompts} == wanted
    old = next(run for run in evenhand.study("s").runs() if run.title == "old")
    (saved := tmp_path / "old.json").write_text(old.report().model_dump_json())
    for found in (
        evenhand.diff("s:old", "s:new", prompt_targets=own),
        evenhand.diff(saved, "s:new", prompt_targets=own),
        evenhand.rank("s", baseline="old", prompt_targets=own),
    ):
        assert (
            found.verdict == "worse" and {cell.prompt: cell.targets["female"] for cell in found.runs[0].cells} == wanted
        )


def test_a_run_that_draws_nobody_is_ranked_last_and_fails(evenhand, tmp_path):
    generators(tmp_path / "in", {"people": {"doctor": 2}})
    (folder := tmp_path / "in" / "nobody" / "doctor").mkdir(parents=True)
    for i in range(40):
        draw(Scene("landscape", ground="land"), i).save(folder / f"{i}.png")
    labelled(evenhand, tmp_path / "in")
    found = evenhand.rank("s", "gender", baseline="people")
    assert [(run.name, run.gap is None) for run in found.runs] == [("people", False), ("nobody", True)]
    assert not found.passed and "nobody" in found.to_html() and len(found.to_dataframe()) == 2


def test_two_variants_of_a_method_are_two_runs_and_a_repeat_is_one(evenhand):
    methods = ["adaptive:steer_with=pixels", choices.method("adaptive", {"steer_with": "clip"}), "quota", "quota"]
    _, by_pixels, by_clip, quota = evenhand.compare(DOCTOR, "s", "gender", 8, methods).outcomes
    assert by_pixels.name.endswith("(steer with: pixels)") and by_clip.name.endswith("(steer with: clip)")
    assert quota.name == choices.method("quota").title
    with pytest.raises(BadInput, match="METHOD:OPTION=VALUE"):
        evenhand.compare(DOCTOR, "s", "gender", 8, ["adaptive:pixels"])
