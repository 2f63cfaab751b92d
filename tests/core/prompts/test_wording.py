"""The words that are added for several people, in other languages, and after the noun."""

import re
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand import BadInput
from evenhand.core.formats.prompt_files import read_phrases
from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.methods.guidance import guiding
from evenhand.core.methods.projection import projecting
from evenhand.core.prompts.clauses import WORDINGS
from evenhand.core.prompts.phrases import Phrases, parse_phrases
from evenhand.core.prompts.reading import LANGUAGES, WORD_START, Reading, Role
from evenhand.core.prompts.scope import OTHER_LANGUAGES, WIDEST_SCOPE, Scope
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.targets.attributes import SHIPPED, new_attribute
from evenhand.core.targets.target import equal_target
from tests.core.prompts.test_insertion import texts, without_insertions

EQUAL, GENDER = parse_target("equal"), parse_target("gender")
SETTING = new_attribute("setting", about_people=False).with_group("beach", "at the beach").with_group("town", "in town")
GROUP = {"reason": "several_people", "unrelated": True}


def written(prompt, reading, target, *cast):
    return ParsedPrompt(prompt, reading, target, WIDEST_SCOPE).rewritten(*cast).rewritten


@pytest.mark.parametrize(
    ("language", "prompt", "added"),
    [
        ("de", "Ein Foto von einem Arzt", ". Die Person ist ein junger asiatischer Mann mit dunkler Haut."),
        ("es", "Un médico en su consulta.", " La persona es un hombre asiático joven con la piel oscura."),
        ("fr", "Un médecin", ". La personne est un jeune homme asiatique à la peau foncée."),
        ("pt", "Um médico", ". A pessoa é um homem asiático jovem com pele escura."),
        ("it", "Un medico!", " La persona è un giovane uomo asiatico dalla pelle scura."),
        ("hi", "एक डॉक्टर", "। यह व्यक्ति एक गहरे रंग की त्वचा वाला युवा एशियाई पुरुष है।"),
        ("ja", "医者の写真", "。この人物は肌の色が濃い若いアジア系の男性です。"),
        ("zh", "一位医生。", "这个人是一位肤色较深的年轻亚裔男性。"),
    ],
)
def test_a_sentence_follows_the_users_words_and_flags_stay_last(language, prompt, added):
    target, cell = parse_target(["age", "skin_tone", "equal"]), ("young", "dark", "Asian", "male")
    for flags in ("", " --ar 16:9 --no trees, cars", " —v 6", "\nNegative prompt: blurry"):
        assert written(prompt + flags, Reading(language=language), target, cell) == prompt + added + flags


@pytest.mark.parametrize("language", OTHER_LANGUAGES)
def test_every_shipped_group_has_words_of_its_own_in_every_language(language):
    wording, genders = WORDINGS[language], [(), *((group,) for group in SHIPPED["gender"].groups)]
    for attribute, gender, count in product(SHIPPED.values(), genders, (1, 2, 3)):
        people = [(group, *gender) for group in attribute.groups if group.descriptor and attribute.name != "gender"]
        sentences = [wording.about_several([person] * count) for person in people] + list(
            map(wording.about_one, people)
        )
        assert not any(re.search(r"[(){}]|  ", sentence) for sentence in sentences), sentences
        assert len(set(sentences)) == len(sentences)


def test_a_stated_gender_is_not_named_again_and_a_users_own_group_is_added_as_typed():
    feminine = Reading(language="de", stated=("gender",))
    assert (
        written("Eine Ärztin", feminine, EQUAL, ("Black",)) == "Eine Ärztin. Es handelt sich um eine schwarze Person."
    )
    own = parse_target(["gender", "hair=rothaarig:50,blond:50"])
    sentence = "Ein Arzt. Die Person ist eine Frau (rothaarig)."
    assert written("Ein Arzt", Reading(language="de"), own, ("rothaarig", "female")) == sentence
    assert ParsedPrompt("Ein Arzt, blond", Reading(language="de"), own, WIDEST_SCOPE).open == ["gender"]


@pytest.mark.parametrize(
    ("language", "prompt", "added"),
    [
        ("en", "a team of engineers", ". The group includes two Asian women and a White man."),
        ("de", "Ein Team", ". Darunter sind zwei asiatische Frauen und ein weißer Mann."),
        ("pt", "Uma equipe", ". O grupo inclui duas mulheres asiáticas e um homem branco."),
        ("ja", "技術者のチーム", "。その中にはアジア系の女性2人と白人男性1人がいます。"),
    ],
)
def test_a_group_gets_a_sentence_on_who_is_in_it(language, prompt, added):
    cast = ("Asian", "female"), ("White", "male"), ("Asian", "female")
    assert written(prompt, Reading(language=language, **GROUP), EQUAL, *cast) == prompt + added


@pytest.mark.parametrize(
    ("language", "prompt", "members"),
    [("en", "Two chefs", 2), ("en", "12 chefs --v 2", 3), ("en", "chefs at a network hub", 3), ("zh", "两位厨师", 2)],
)
def test_a_group_of_two_is_not_given_a_third(language, prompt, members):
    assert ParsedPrompt(prompt, Reading(language=language, **GROUP), GENDER, WIDEST_SCOPE).members == members


def test_each_role_gets_its_own_words_and_keeps_what_it_states():
    prompt = "an engineer talking to an elderly woman and a usher"
    others = Role(slot=prompt.index("woman"), stated=("gender",)), Role(slot=prompt.index("usher"))
    each = ParsedPrompt(prompt, Reading(slot=3, others=others), EQUAL).rewritten(
        ("Black", "male"), ("White",), ("Asian", "female")
    )
    assert each.rewritten == "a Black male engineer talking to an elderly White woman and an Asian female usher"
    assert (each.added["ethnicity"], each.others[0]) == ("Black", {"ethnicity": "White"})
    assert [text for text, inserted in each.pieces if inserted] == ["Black male ", "White ", "Asian female "]


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("a |software engineer typing", "a female software engineer using a wheelchair typing"),
        ("a |person who bakes", "a female person using a wheelchair who bakes"),
        ("the |head of state waves", "the female head of state using a wheelchair waves"),
        ("(|doctor:1.3), 8k", "(female doctor using a wheelchair:1.3), 8k"),
        ("|someone cooking", "someone female using a wheelchair cooking"),
        ("a |nurse's portrait --ar 2:3", "a female nurse's portrait, using a wheelchair --ar 2:3"),
    ],
)
def test_a_phrase_follows_the_noun_and_a_group_may_add_nothing(marked, expected):
    prompt, reading = marked.replace("|", ""), Reading(slot=marked.index("|"))
    aids = parse_target("disability_aid")
    assert written(prompt, reading, parse_target(["disability_aid", "gender"]), ("wheelchair", "female")) == expected
    assert written(prompt, reading, aids, ("none",)) == prompt


def test_the_scene_is_described_before_flags_and_never_in_an_edit():
    target = equal_target([SETTING])
    assert written("a gull. --ar 2:3", Reading(reason="not_human"), target, ("town",)) == "a gull, in town. --ar 2:3"
    assert ParsedPrompt("make this gull blue", Reading(reason="edit"), target).kept == {"setting": "edit"}


@given(texts, st.data())
def test_whatever_the_reading_only_articles_and_a_capital_change(text, data):
    starts = [word.start() for word in WORD_START.finditer(text)] or [0]
    slot, *others = data.draw(st.lists(st.sampled_from(starts), min_size=1, max_size=3, unique=True))
    kind = data.draw(st.sampled_from([{}, GROUP, *({"language": code} for code in LANGUAGES)]))
    reading = Reading(slot=slot, others=[Role(slot=own) for own in others], by_user=True, **kind)
    target = equal_target([SETTING, SHIPPED["disability_aid"], SHIPPED["ethnicity"]])
    prompt = ParsedPrompt(text, reading, target, WIDEST_SCOPE)
    each = prompt.rewritten(*(data.draw(st.sampled_from(list(target.cells(own.open)))) for own in prompt.people))
    assert "".join(piece for piece, _ in each.pieces) == each.rewritten
    assert re.sub("(?i)an?", "a", without_insertions(each)).casefold() == re.sub("(?i)an?", "a", text).casefold()


def test_other_languages_and_groups_are_left_alone_unless_turned_on():
    def reason(scope, **reading):
        return ParsedPrompt("text", Reading(**reading), GENDER, scope).reason

    german = Scope().with_options("German, pt-BR")
    assert german.languages == ("de", "pt")
    assert [reason(german, language=code) for code in ("en", "de", "fr")] == [None, None, "not_english"]
    assert (reason(german, **GROUP), reason(WIDEST_SCOPE, **GROUP)) == ("several_people", None)
    assert reason(Scope(groups=True), language="de", **GROUP) == "not_english"
    assert reason(WIDEST_SCOPE, reason="several_people") == "several_people"
    assert reason(WIDEST_SCOPE, language="de", reason="harmful") == "harmful"
    assert german.with_options("en", True) == Scope(groups=True)
    with pytest.raises(BadInput, match="Choose from de"):
        Scope().with_options("ko")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("deny.txt", 'janitor, maid, nanny\n- bus driver\n"porter"\n'),
        ("deny.txt", "# not these\n1. janitor; maid\n2) nanny  # see the policy\n\n* bus driver\n'porter'\nMaid"),
        ("deny.csv", "Phrase\r\njanitor,maid\r\nnanny\tbus driver\r\n“porter”,\r\n"),
        ("deny.json", '["janitor", "maid", "nanny", "bus driver", "porter"]'),
    ],
)
def test_a_deny_list_is_read_as_people_type_it(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode("utf-8-sig"))
    phrases = read_phrases(tmp_path / name)
    assert phrases == ["janitor", "maid", "nanny", "bus driver", "porter"] == list(parse_phrases(phrases))


def test_a_phrase_is_found_however_it_is_joined_but_not_inside_a_word():
    phrases = Phrases(parse_phrases('bus driver, nanny, "Paris, Texas", 医者, नर्स, 🔫'))
    found = [
        "a Bus-Driver",
        "busdriver",
        "two bus  drivers",
        "nannies",
        "a nanny's hat",
        "in Paris, Texas",
        "若い医者です",
        "एक नर्स",
    ]
    assert all(map(phrases.is_in, [*found, "a cook with a 🔫"]))
    assert not any(map(phrases.is_in, ["an airbus driver", "a bus", "Paris", "a hootenanny", "नर्सरी"]))


def test_methods_that_add_no_words_still_put_a_phrase_after_its_noun():
    prompt = ParsedPrompt("a cook", Reading(slot=2), parse_target("disability_aid"))
    assert guiding(prompt, ("wheelchair",))["guides"][0]["concept"] == "person using a wheelchair"
    assert projecting(prompt)["contrasts"][0][0] == "a photo of a {person} using a wheelchair"
