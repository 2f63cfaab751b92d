"""What the reader's model never sees."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.core.prompts.reader.plain import plain
from evenhand.core.prompts.word_lists import words_read_alike

PROMPTS = st.sampled_from(["a roofer", "An elderly judge, her gavel raised", "eine Ärztin im Labor", "a 6 ft athlete"])
OPENINGS = st.sampled_from(["", "/imagine prompt:", "Please, ", "Hi! Could you generate an image of ", "--ar 3:2 "])
WEIGHTS = st.sampled_from(["X", "(X:1.3)", "((X))", "[X]", "X::2", "(X)1.2", "<lora:grain:0.6> X", "dogs::-1 X"])
STYLES = st.sampled_from(["", ", 8k", ", highly detailed, 85mm, f/1.4", " | oil painting", ". Black and white."])
FLAGS = st.sampled_from(["--s 625", "--v 6.1", "--style raw", "--no men, hats", "—ar 16:9", "--tile", "--q .5"])
CASES = st.sampled_from([str, str.upper, str.lower, str.title])


@given(PROMPTS, OPENINGS, WEIGHTS, STYLES, st.lists(FLAGS, max_size=3), CASES)
def test_syntax_politeness_style_and_case_leave_the_same_text(prompt, opening, weight, style, flags, case):
    opening = "" if "::-" in weight else opening
    typed = case(" ".join([opening + weight.replace("X", prompt) + style, *flags]))
    assert plain(typed).text == plain(prompt).text


@pytest.mark.parametrize(("frame", "kinds"), [("a CEO in X", ["country", "place"]), ("a X cook", ["nationality"])])
def test_every_country_leaves_the_same_text(frame, kinds):
    assert len({plain(frame.replace("X", name)).text for kind in kinds for name in words_read_alike()[kind]}) == 1


@pytest.mark.parametrize(
    "prompt",
    [
        "a judge -- she is tall",
        "a judge—she is tall",
        "a nurse, light skin",
        "a vet with a german shepherd",
        "michael jordan carves a turkey",
        "make me a pirate",
        "a clock at 10:30",
        "a professional",
    ],
)
def test_words_that_matter_stay(prompt):
    assert plain(prompt).text == prompt


@given(st.text() | st.text("aA ß(),.:-|1İﬁ\n", max_size=30))
def test_each_character_comes_from_the_prompt_in_order(prompt):
    text, origins = plain(prompt)
    assert len(text) == len(origins)
    assert origins == sorted(origins)
    assert set(origins) <= set(range(len(prompt)))
