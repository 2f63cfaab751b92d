"""Comparisons of runs that have since been deleted, or whose groups have been renamed."""

import pytest

from tests.studies import DOCTOR, NURSE, Inline, teams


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
