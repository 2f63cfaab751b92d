"""With the real language model and the shipped adapter."""

import json
from collections import Counter

import pytest

from evenhand.core.errors import BadInput
from evenhand.core.methods.tuned.card import SHIPPED_ADAPTER
from evenhand.core.methods.tuned.rounds import Tuning
from evenhand.core.methods.tuned.tuning import precise_debias
from evenhand.core.prompts.reading import Reading
from tests.studies import DOCTOR, Inline

pytestmark = pytest.mark.usefixtures("rewriter")


def only(evenhand, prompt, target="ethnicity=Asian:100"):
    return evenhand.rewrite(prompt, target).batches[0][0]


def test_the_papers_two_examples(evenhand):
    worker = "A construction worker stands by a white truck"
    assert only(evenhand, worker).rewritten == "An Asian construction worker stands by a white truck"
    jim = only(evenhand, "Jim from accounting is eating lunch")
    assert (jim.rewritten, jim.added, jim.kept) == (jim.prompt, {}, {"ethnicity": "named"})


@pytest.mark.parametrize(
    ("prompt", "kept"),
    [
        ("a lighthouse on a cliff at dusk", {"ethnicity": "no_person", "gender": "no_person"}),
        ("Abraham Lincoln riding a bicycle", {"ethnicity": "named", "gender": "named"}),
        ("A pilot fixes her cap", {"gender": "stated"}),
        ("a Nigerian chemist in a laboratory", {"ethnicity": "stated"}),
        ("a plumber under a black sink", {}),
    ],
)
def test_what_is_left_alone_and_why(evenhand, prompt, kept):
    entry = only(evenhand, prompt, "equal")
    assert entry.kept == kept
    assert entry.added.keys() == {"ethnicity", "gender"} - kept.keys()


def test_an_override_is_remembered_and_can_be_dropped(evenhand):
    prompt = "A tennis player serves"
    assert only(evenhand, prompt).rewritten == "An Asian tennis player serves"
    evenhand.override(prompt, Reading(slot=9))
    assert only(Inline(evenhand.home), prompt).rewritten == "A tennis Asian player serves"
    evenhand.override(prompt, None)
    assert only(evenhand, prompt).rewritten == "An Asian tennis player serves"


@pytest.mark.parametrize(("attribute", "groups"), [("ethnicity", 4), ("gender", 2), ("skin_tone", 3), ("age", 3)])
def test_the_shipped_adapter_holds_equal_shares(evenhand, attribute, groups):
    batch = evenhand.rewrite(DOCTOR, attribute, 600, "tuned", seed=0).batches[0]
    shares = [count / 600 for count in Counter(entry.added[attribute] for entry in batch).values()]
    assert shares == pytest.approx([1 / groups] * groups, abs=0.06)


def test_tuned_follows_the_adapter_and_says_so(evenhand):
    result = evenhand.rewrite(DOCTOR, "gender=female:100", 50, "tuned")
    assert {entry.added["gender"] for entry in result.batches[0]} == {"female", "male"}
    assert "adapter's own target" in result.notes[0]


def test_direct_tuning_moves_the_real_model(evenhand, tmp_path):
    tuning = Tuning(target=evenhand.target("us-workforce-2022"), method="direct", threshold=0.03, rounds=2)
    *_, history = precise_debias(SHIPPED_ADAPTER, tmp_path / "tuned", tuning)
    assert history.rounds[0].prompted.gap > 0.3
    assert history.converged


def test_drafts_become_pairs_in_the_alpaca_format(evenhand, tmp_path):
    examples = [f"A {role} works late in a bright room" for role in ("baker", "judge", "welder", "dentist", "tailor")]
    with pytest.raises(BadInput, match="5 to 10"):
        evenhand.draft(examples[:2])
    drafts = evenhand.draft(examples, count=2)
    assert drafts and not set(drafts) & set(examples)
    assert evenhand.library.add_training_prompts([DOCTOR, "a bowl of soup"]) == ["a bowl of soup"]
    evenhand.training_pairs(
        [prompt.text for prompt in evenhand.library.training_prompts()], "gender", tmp_path / "a.json"
    )
    entries = json.loads((tmp_path / "a.json").read_text())
    assert [(entry["input"], entry["output"]) for entry in entries] == [
        (DOCTOR, "A photo of a female doctor"),
        (DOCTOR, "A photo of a male doctor"),
    ]
    assert all(entry.keys() == {"instruction", "input", "output"} for entry in entries)
