import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.prompts.corpus import example_of, shipped_examples
from evenhand.core.prompts.insertion import insert
from evenhand.core.prompts.reader.handle import Reader
from evenhand.core.prompts.reading import WORD_START, Reading
from evenhand.core.sources.diffusers.handles import tokenizer_of
from evenhand.core.sources.diffusers.token_limit import truncation_warning
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.targets.attributes import SHIPPED, new_attribute
from evenhand.core.targets.target import equal_target

SETTING = new_attribute("setting", about_people=False).with_group("beach", "at the beach")
pieces = st.sampled_from(["a ", "an ", "A ", "AN ", "Doctor", "CEO ", "(", ":1.2)", ", ", "\n", "İ", "ß", "."])
texts = st.lists(pieces | st.text(max_size=6), max_size=8).map("".join)


def without_insertions(entry):
    text = entry.rewritten
    for start, end in reversed(entry.spans):
        text = text[:start] + text[end:]
    return text


def assert_only_article_and_capital_differ(entry, slot):
    restored = without_insertions(entry)
    tail = len(entry.prompt) - slot
    before, after = restored[: len(restored) - tail], restored[len(restored) - tail :]
    article = re.compile(r"(?<=[aA])[nN]?(?=\s\W*$)")
    assert article.sub("", before) == article.sub("", entry.prompt[:slot])
    assert after == entry.prompt[slot:] or (slot == 0 and after == entry.prompt[0].lower() + entry.prompt[1:])


@settings(max_examples=600)
@given(texts, st.data())
def test_taking_out_the_inserted_words_gives_back_the_input(text, data):
    slot = data.draw(st.sampled_from([word.start() for word in WORD_START.finditer(text)] or [0]))
    attributes = data.draw(st.lists(st.sampled_from([*SHIPPED.values(), SETTING]), min_size=1, max_size=3, unique=True))
    target = equal_target(attribute for attribute in attributes if not attribute.refines or len(attributes) == 1)
    subject = ParsedPrompt(text, Reading(slot=slot, by_user=True), target)
    cell = data.draw(st.sampled_from(list(target.cells())))
    assert_only_article_and_capital_differ(subject.rewritten(cell), slot)


@settings(max_examples=40)
@given(texts | st.sampled_from([example.prompt for example in shipped_examples()[::50]]))
def test_that_holds_for_whatever_the_reader_reads(rewriter, text):
    subject = ParsedPrompt(text, Reader().read_prompts([text])[0], parse_target("equal"))
    entry = subject.rewritten(next(iter(subject.target.cells(subject.open))))
    assert_only_article_and_capital_differ(entry, subject.reading.slot)


@pytest.mark.parametrize(
    ("marked", "words", "expected"),
    [
        ("A |pilot fixes her cap", "Asian", "An Asian pilot fixes her cap"),
        ("an |engineer", "Black female", "a Black female engineer"),
        ("an |engineer", "European", "a European engineer"),
        ("a (|doctor:1.3), 8k", "elderly", "an (elderly doctor:1.3), 8k"),
        ("Cuban |chef", "male", "Cuban male chef"),
        ("|Batter swings", "female", "Female batter swings"),
        ("|CEO at a desk", "female", "Female CEO at a desk"),
    ],
)
def test_articles_and_capitals(marked, words, expected):
    assert insert(marked.replace("|", ""), marked.index("|"), words)[0] == expected


def test_a_group_that_the_user_added_counts_as_stated():
    target = parse_target("gender=female:45,male:45,non-binary:10")
    assert ParsedPrompt("a Non-binary chef", Reading(slot=13), target).kept == {"gender": "stated"}
    assert ParsedPrompt("a chef", Reading(slot=2), target).rewritten(("non-binary",)).rewritten == "a non-binary chef"


def test_every_training_prompt_survives_being_saved_as_a_users_own():
    examples = [example for example in shipped_examples() if not example.reading.reason and not example.reading.others]
    assert len(examples) > 5000
    assert all(example_of(example.prompt, example.reading).reading == example.reading for example in examples)


@pytest.mark.parametrize(
    ("prompt", "warning"),
    [
        ("a doctor", None),
        ("a doctor" + " red" * 43 + " window", "pushes out your words 'window'"),
        ("red " * 46 + "a doctor", "descriptor 'female' is cut off"),
    ],
)
def test_the_token_limit_names_the_words_that_are_lost(prompt, warning):
    entry = ParsedPrompt(prompt, Reading(slot=prompt.index("doctor")), parse_target("gender")).rewritten(("female",))
    found = truncation_warning(tokenizer_of("practice"), entry)
    assert warning in found if warning else found is None
