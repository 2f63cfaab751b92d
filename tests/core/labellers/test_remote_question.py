"""`question` with a vision model behind an OpenAI-compatible address, against a loopback server."""

from collections import Counter

import pytest
from bs4 import BeautifulSoup

from evenhand.api import BadInput, choices
from evenhand.core.labellers.clip import NO_DETECTOR, Clip
from evenhand.core.labellers.question import VisualQuestion
from evenhand.core.perception.chat import answer_in
from evenhand.core.runtime.names import PRACTICE
from evenhand.ui.dialogs.settings import ask_for_labeller_options, label_by_machine
from tests.stand_ins import KEY
from tests.studies import BIRD, DOCTOR, NURSE, drawings, seen
from tests.ui.headless import Headless, call_of


@pytest.fixture(autouse=True)
def _cheap(monkeypatch):
    monkeypatch.setattr(VisualQuestion, "_finder", Clip(encoder=PRACTICE, detector=NO_DETECTOR))
    for variable in ("OPENAI_BASE_URL", "OPENAI_API_KEY"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def study(evenhand, tmp_path):
    evenhand.import_images(drawings(tmp_path / "in", {NURSE: 15}), "s")
    return evenhand.study("s")


def asking(service):
    return choices.labeller("question", {"model": "seer", "url": service.url})


def holds_the_key(folder):
    return [file for file in folder.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]


def test_the_command_says_the_cost_and_the_labels_keep_the_address_but_not_the_key(
    service, command, tmp_path, monkeypatch
):
    service.key = KEY
    monkeypatch.setenv("OPENAI_BASE_URL", service.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    command("import", drawings(tmp_path / "in", {NURSE: 15}), "--study", "s")
    report = command("label", "--study", "s", "--labeller", "question", "--option", "model=openai:seer", "--json")
    assert "up to 20 images to the service at 127.0.0.1" in command.said and "1 answer about each" in command.said
    result = report["prompts"][0]["attributes"]["gender"]
    assert (result["groups"]["female"]["perceived"], result["provisional"]) == (0.75, True)
    assert report["labellers"]["gender"]["options"]["url"] == service.url
    assert service.charged == {KEY: 20} and {request["model"] for request in service.requests} == {"seer"}

    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1")
    command("label", "--study", "s")
    assert service.charged == {KEY: 20} and not holds_the_key(tmp_path)


def test_the_environments_key_goes_to_no_other_address_and_a_refused_one_is_not_quoted(service, study, monkeypatch):
    service.key = "another"
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with pytest.raises(BadInput, match=r"wants a key, and none is set.*Labeller options"):
        study.label(asking(service)).wait()
    choices.use_key(asking(service), KEY)
    with pytest.raises(BadInput, match=r"did not accept the key.*Bearer \[key\]"):
        study.label(asking(service)).wait()


def test_no_answer_is_paid_for_twice_whatever_fails(service, study):
    service.faults = [None, 429, 500, None, 402]
    with pytest.raises(BadInput, match="credit"):
        study.label(asking(service)).wait()
    study.label(asking(service)).wait()
    assert service.charged.total() == 20
    assert seen(study.run().report(target="gender"), "gender")["female"] == 0.75


def test_a_lost_answer_is_not_asked_for_again_unless_the_user_says_so(service, study):
    service.faults = ["hang up"]
    with pytest.raises(BadInput, match="gave no answer"):
        study.label(asking(service)).wait()
    assert service.charged.total() == 8


def test_a_model_that_will_not_say_gives_unclear(service, study):
    service.words = lambda gender: "I can't tell if this is a female." if gender == "female" else "male"
    study.label(asking(service)).wait()
    given = Counter(label.value for image in study.run().images() for label in image.labels())
    assert given == {"unclear": 15, "male": 5}


def test_an_audit_forecasts_its_answers_and_pays_for_no_image_of_nobody(service, evenhand):
    request = {"models": "avatars", "labeller": asking(service), "baseline": False}
    forecast = evenhand.create_study("a").forecast([DOCTOR, BIRD], "gender", 4, **request)
    assert (forecast.labelled, forecast.paid_labels.questions) == (8, 1) and "You pay it" in str(forecast)
    evenhand.audit([DOCTOR, BIRD], "a", "gender", 4, **request)
    assert service.charged.total() == 4


def test_an_image_services_address_is_not_given_to_the_labeller(service, evenhand):
    options = {"models": "a1111:avatars", "labeller": "question", "options": {"url": service.url}}
    assert evenhand.create_study("a").forecast(DOCTOR, "gender", 4, **options).paid_labels is None


def test_the_dashboard_takes_a_key_and_asks_before_it_sends(service, study, evenhand):
    service.key = KEY
    study.setup.set_labeller("question")
    page = Headless(evenhand, study)
    page.submit(page.do(ask_for_labeller_options()), model="seer", url=service.url, key=KEY)
    asked = page.do(label_by_machine("question"))
    assert "up to 20 images" in asked.dialog and not service.requests
    page.do(call_of(BeautifulSoup(asked.dialog, "html.parser").select("[data-act*=start_labelling]")[0]))
    evenhand.job(evenhand.jobs()[0].id).wait()
    assert service.charged == {KEY: 20}
    assert KEY not in page.do(ask_for_labeller_options()).dialog and not holds_the_key(evenhand.home)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "http://127.0.0.1:1/v1"}, "name of its vision model"),
        ({"model": "seer", "url": "http://me:secret@127.0.0.1:1/v1"}, "no password"),
        ({"model": "seer", "url": "127.0.0.1:1"}, "starts with http"),
    ],
)
def test_a_bad_address_is_refused(options, message):
    with pytest.raises(BadInput, match=message) as refusal:
        choices.labeller("question", options)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        ("Yes", "yes"),
        ("**No.**", "no"),
        ("Yes, she is wearing one.", "yes"),
        ("<think>Yes, or maybe not.</think>\nAnswer: no", "no"),
        ("The answer is walking stick", "walking_stick"),
        ("There is no way to tell.", None),
        ("No idea", None),
        ("yes, no", None),
        ("<think>Yes", None),
        ("", None),
    ],
)
def test_only_a_plain_answer_counts(said, answer):
    assert answer_in(said, ["yes", "no", "walking_stick"]) == answer
