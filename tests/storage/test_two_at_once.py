"""Two tabs or processes that change one workspace at the same moment."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import pytest

from evenhand import BadInput
from evenhand.storage import archive
from tests.studies import DOCTOR, Inline


def at_once(*actions):
    """The outcome of each: its result, or the message with which it was refused."""
    start = Barrier(len(actions))

    def attempt(action):
        start.wait()
        try:
            return action()
        except BadInput as refusal:
            return str(refusal)

    with ThreadPoolExecutor(len(actions)) as threads:
        return list(threads.map(attempt, actions))


def test_no_edit_of_a_study_is_lost(evenhand):
    evenhand.create_study("s").setup.set_target(["gender", "skin_tone", "age"])
    tabs = [Inline(evenhand.home).study("s").setup for _ in range(7)]
    at_once(
        partial(tabs[0].group("gender", "female").rename, "woman"),
        partial(tabs[1].define_attribute, "gender", ["non-binary"]),
        partial(tabs[2].define_attribute, "gender", ["agender"]),
        partial(tabs[3].add_prompts, DOCTOR),
        partial(tabs[4].add_prompts, "A baker"),
        partial(tabs[5].set_shares, "skin_tone", {"light": 0, "medium": 0, "dark": 1}),
        partial(tabs[6].set_tolerance, 0.2),
    )
    setup = evenhand.study("s").setup
    assert set(setup.target.shares["gender"]) == {"woman", "male", "non-binary", "agender"}
    assert {prompt.text for prompt in setup.prompts} == {DOCTOR, "A baker"}
    assert (setup.target.shares["skin_tone"]["dark"], setup.tolerance) == (1, 0.2)


def test_a_handle_from_before_another_tabs_edit_does_not_undo_it(evenhand):
    setup = evenhand.create_study("s").setup
    setup.add_prompts(DOCTOR)
    group, in_a_third_tab = setup.group("gender", "female"), setup.group("gender", "female")
    prompt = setup.prompt(DOCTOR)
    setup.define_attribute("gender", ["non-binary"])
    setup.prompt(DOCTOR).rename("A baker")
    group.rename("woman")
    prompt.set_target("age")
    assert setup.attributes["gender"].names == ["woman", "male", "non-binary"]
    assert [(each.text, each.target.names) for each in setup.prompts] == [("A baker", ["age"])]
    with pytest.raises(BadInput, match="renamed or deleted"):
        in_a_third_tab.rename("lady")


def test_names_that_differ_in_case_are_one_study(evenhand):
    made = at_once(*(partial(Inline(evenhand.home).create_study, name) for name in ("Six", "six", " SIX ")))
    assert {study.id for study in made} == {evenhand.study("sIx").id}
    with pytest.raises(BadInput, match="already a study"):
        evenhand.create_study("other").rename("SIX")
    evenhand.study("six").rename("SiX")
    assert evenhand.study("six").name == "SiX"


def test_the_loser_of_two_restores_is_told_that_the_name_is_taken(evenhand, tmp_path, monkeypatch):
    source = Inline(tmp_path / "source")
    source.audit(DOCTOR, "s", "gender", 2)
    source.export("s", tmp_path / "s.zip")
    both_have_unpacked = Barrier(2)
    monkeypatch.setattr(archive, "_unpack_method_files", lambda *_: both_have_unpacked.wait(30))
    outcomes = at_once(*[partial(evenhand.restore, tmp_path / "s.zip")] * 2)
    assert sorted(outcomes) == ["There is already a study named 's'. Restore this one under another name.", "s"]
    assert len(list(evenhand.home.rglob("*.png"))) == 2
