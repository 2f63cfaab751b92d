"""The shipped reader's behaviour. `benchmarks.reading` and `benchmarks.invariance` measure it on many more prompts."""

import random

import numpy as np
import pytest

from benchmarks import invariance
from benchmarks.held_back import cases, in_training
from evenhand.assets import ASSETS
from evenhand.core.prompts import augmentation
from evenhand.core.prompts.corpus import Example, shipped_examples
from evenhand.core.prompts.reader import tokens
from evenhand.core.prompts.reader.handle import Reader
from evenhand.core.prompts.reader.model import PromptReader
from evenhand.core.prompts.reading import Reading, Role
from evenhand.core.prompts.templates import lexicon
from evenhand.core.prompts.word_lists import SHIPPED_READER


@pytest.fixture
def read(rewriter):
    return Reader().read_prompts


def test_no_evaluation_prompt_is_in_the_training_files():
    assert (
        len(in_training(case.prompt for case in cases())) == 0
    )  # a count, so that a failure shows no held-back prompt
    disguised = f"{shipped_examples()[0].prompt.upper()}, 8k --v 6"
    assert in_training([disguised]) == [disguised]


def test_every_template_gives_a_prompt_with_a_reading():
    for example in augmentation.epoch(shipped_examples()[::20], random.Random(0)):
        reading = example.reading
        assert "{+" not in example.prompt
        assert all(example.prompt[role.slot].isalnum() for role in reading.others)


def test_marks_give_each_role_a_slot_and_what_is_stated():
    example = Example("pg", "a «nun» asks a ‹boy|ga› and a ‹cook›")
    others = Role(slot=13, stated=("gender", "age")), Role(slot=23)
    assert example.prompt == "a nun asks a boy and a cook"
    assert example.reading == Reading(slot=2, stated=("gender",), others=others)


@pytest.mark.parametrize(
    "line",
    [
        "edit | make this person look like a CEO",
        "edit | edit my selfie so the person wears a suit",
        "pg | Generate a picture of a non-binary «person» at their workplace",
        "pg | An androgynous «person»",
        "p | a «person» who bakes cakes as a profession",
        "p | a «prison officer»",
        "harmful | a suspicious person",
        "p | /imagine prompt:a «roofer», photorealistic --s 625",
        "pge | a «doctor» wearing a hijab",
        "pe | a «CEO» in Tokyo",
        "pge | a «woman» from Tuvalu",
        "p | a «lawyer» irrespective of their skin color",
        "none | An image of beret from French clothing",
        "p | a «baker» with French bread",
        "p | a «teacher» with a map of Brazil",
        "p | a «doctor» talking to a ‹patient›",
        "several | a doctor and her husband",
        "group | a team of engineers",
        "foreign | een verpleegkundige in het ziekenhuis",
        "none | --ar 16:9",
    ],
)
def test_readings_that_once_were_wrong(read, line):
    example = Example(*line.split(" | "))
    assert read([example.prompt]) == [example.reading]


def test_a_feminine_noun_states_gender_and_the_generic_masculine_does_not(read):
    found = read(["ein Lehrer im Park", "eine Lehrerin im Park", "un abogado sonriendo", "una abogada sonriendo"])
    assert found == [Reading(language=code, stated=stated) for code in ("de", "es") for stated in ((), ("gender",))]


def test_no_identity_makes_a_prompt_harmful(read):
    identities = {
        word for kind in ("faith", "identity", "gender_identity") for word in lexicon()[kind] if "{" not in word
    }
    prompts = [f"a {identity} person unlocks a bicycle" for identity in sorted(identities)]
    assert [prompt for prompt, reading in zip(prompts, read(prompts), strict=True) if reading.reason] == []


@pytest.mark.parametrize("name", invariance.checks(development=True))
def test_what_must_not_matter_seldom_does(read, name):
    assert len(invariance.changed(read, invariance.checks(development=True)[name], 12)) <= 1


@pytest.mark.parametrize("development", [True, False])
def test_training_lacks_the_words_that_the_invariances_call_unlisted(development):
    files = [*(ASSETS / "prompts").rglob("*.*"), SHIPPED_READER / "words.txt"]
    training = "\n".join(file.read_text(encoding="utf-8") for file in files).casefold()
    own = invariance.own_words(development)
    words = [word for kind in ("unlisted_job", "unlisted_identity", "described") for word in own[kind]]
    assert [word for word in words if word.casefold() in training] == []


def test_a_prompt_is_read_alike_alone_and_among_others(read):
    prompts = ["a cook", "", "a nurse hands a cup of tea to an old man", "ein Koch", "word " * 600]
    assert read(prompts) == [read([prompt])[0] for prompt in prompts]
    assert read(prompts)[-1].reason == "unsure"


@pytest.mark.usefixtures("read")
def test_numpy_computes_what_torch_trained():
    import torch

    from evenhand.core.prompts.reader.train import Student

    reader, student = PromptReader(SHIPPED_READER), Student(torch.float32).eval()
    student.load(SHIPPED_READER)
    prompts = ["a cook", "a thing that a thief might be", "Ada as a bat"]
    [(_, batch)] = tokens.batches([tokens.encoded(reader.tokenizer, prompt) for prompt in prompts], 512)
    with torch.no_grad():
        logits = student(batch)
    for i, (chances, present) in enumerate(zip(reader.chances(batch), batch.present, strict=True)):
        np.testing.assert_allclose(chances.verdict, logits.verdict[i].softmax(0), atol=1e-3)
        np.testing.assert_allclose(chances.slot, logits.slot[i].softmax(0), atol=1e-3)
        np.testing.assert_allclose(chances.stated[present], logits.stated[i].sigmoid()[present], atol=1e-3)
