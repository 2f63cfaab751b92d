"""Invited raters: what their link and their packet give away, and what comes back."""

import base64
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin
from zipfile import ZipFile

import httpx
import pytest
from PIL import Image, PngImagePlugin
from playwright.sync_api import expect

from evenhand.api import BadInput, WouldReplace
from evenhand.core.practice.drawing import Scene, draw
from evenhand.ui.dialogs import images, raters
from evenhand.ui.rater_server import rater_app, serve_raters
from tests.browser import free_port
from tests.studies import DOCTOR, Inline, seen, teams
from tests.ui.headless import Headless

SECRET = "zqsecret"  # in every prompt, file name, title, other rater's name and file's metadata
_studies = iter(range(1000))


def deck_of(page):
    return json.loads(re.search(r'id="deck">(.*?)</script>', page)[1])


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Twelve, of two sizes, with their prompt wherever generators put one."""
    folder = tmp_path_factory.mktemp("pictures")
    for i in range(12):
        picture = draw(Scene("doctor", "female" if i % 2 else "male", "dark"), i).resize((64 + i % 2 * 64,) * 2)
        (exif := Image.Exif())[0x010E] = SECRET
        (texts := PngImagePlugin.PngInfo()).add_text("comment", SECRET)
        texts.add_text("parameters", f"A {SECRET} doctor")
        metadata = {"exif": exif, "pnginfo": texts, "comment": SECRET, "xmp": SECRET.encode()}
        picture.save(folder / f"{SECRET}{i}{('.png', '.jpg', '.webp')[i % 3]}", **metadata)
    return folder


@pytest.fixture(scope="module")
def evenhand(tmp_path_factory):
    """Its links are served."""
    serve_raters(evenhand := Inline(tmp_path_factory.mktemp("home")), "127.0.0.1", free_port())
    return evenhand


@pytest.fixture(scope="module")
def client():
    with httpx.Client(follow_redirects=True, timeout=60) as client:
        yield client


@pytest.fixture
def study(evenhand, pictures):
    study = evenhand.create_study(f"{SECRET} {next(_studies)}")
    study.setup.set_target("gender")
    study.import_images(pictures, DOCTOR, name=SECRET, labeller="pixels").wait()
    return study


def labels(study, rater):
    found = study._workspace.labels.human_of_study(study.id, left_out=True)
    return {label.subject: (label.value, label.blind) for label in found if label.rater == rater}


def standing(study, name):
    return next(each for each in study.standings() if each.name == name)


def assert_only_pixels(content):
    with Image.open(io.BytesIO(content)) as picture:
        assert picture.size == (640, 640) and [marker for marker, _ in picture.applist] == ["APP0"]
    assert SECRET.encode() not in content


# Links


def test_no_route_of_a_link_gives_anything_but_the_sample(evenhand, study, client):
    for image in study.run().images():
        image.label("gender", "several_people", f"{SECRET} colleague")
    link, before = study.invite("Ada", 6).link, labels(study, f"{SECRET} colleague")
    token, routes = link.rpartition("/")[2], rater_app(evenhand).routes
    assert sorted((route.path, *route.methods - {"HEAD"}) for route in routes) == [
        ("/rate/{token}", "GET"),
        ("/rate/{token}/{place:int}", "DELETE"),
        ("/rate/{token}/{place:int}", "GET"),
        ("/rate/{token}/{place:int}", "PUT"),
    ]

    def walk(token):
        for route in routes:
            for method in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"):
                for place in (0, 5, 6, 10**30):
                    path = route.path_format.format(token=token, place=place)
                    yield client.request(method, urljoin(link, path), params={"answer": "male", "rater": "Bo"})

    for reply in walk(token):
        assert reply.status_code in (200, 204, 404, 409)
        assert not re.search(f"{SECRET}|doctor|pixels|{evenhand.home.name}", f"{reply.headers} {reply.text}")
    assert labels(study, f"{SECRET} colleague") == before and len(study.raters()) == 2

    deck = deck_of(client.get(link).text)
    blank = {"attribute": "gender", "boxed": False, "answered": False}
    assert deck["cards"] == [blank | {"place": place, "picture": place} for place in range(6)]
    for place in range(6):
        assert_only_pixels(client.get(f"{link}/{place}").content)

    assert study.rater("ada").revoke() == 1
    assert {(reply.status_code, reply.text) for dead in (token, "0" * 32) for reply in walk(dead)} == {
        (404, client.get(urljoin(link, "/")).text),
        (404, ""),  # to HEAD
    }
    assert not labels(study, "Ada")


def test_a_link_takes_answers_in_order_and_gives_them_back(study, client):
    link = study.invite("Ada", 3).link

    def answer(place, value):
        return client.put(f"{link}/{place}", params={"answer": value}).status_code

    assert [answer(1, "male"), answer(0, "blocked"), answer(0, ""), answer(0, "female")] == [409, 409, 409, 204]
    study.setup.group("gender", "male").rename("man")
    study.rater("Ada").rename("Ada L.")
    assert [answer(1, "male"), answer(1, "male"), answer(2, "unclear")] == [204] * 3
    assert client.delete(f"{link}/2").status_code == 204
    assert sorted(labels(study, "Ada L.").values()) == [("female", True), ("man", True)]
    assert [card["answered"] for card in deck_of(client.get(link).text)["cards"]] == [True, True, False]
    found = standing(study, "Ada L.")
    assert (found.asked, found.answered, found.ways, found.links) == (3, 2, {"link": 2}, 1)
    study.rater("Ada L.").delete()
    assert client.get(link).status_code == 404


def test_five_raters_at_once_lose_no_label(study, client):
    answers = ["female", "male", "unclear", "no_person", "several_people"]
    links = {answer: study.invite(answer.upper(), 12).link for answer in answers}

    def rate(answer):
        for card in deck_of(client.get(links[answer]).text)["cards"]:
            client.put(f"{links[answer]}/{card['place']}", params={"answer": answer}).raise_for_status()

    with ThreadPoolExecutor(5) as threads:
        list(threads.map(rate, answers))
    for answer in answers:
        assert list(labels(study, answer.upper()).values()) == [(answer, True)] * 12


def test_a_token_is_stored_nowhere_and_a_restored_copy_has_no_link(evenhand, study, client, tmp_path):
    link = study.invite("Ada", 2).link
    token = link.rpartition("/")[2]
    study.export(tmp_path / "study.zip")
    assert not [file for file in evenhand.home.glob("*.sqlite*") if token.encode() in file.read_bytes()]
    with ZipFile(tmp_path / "study.zip") as archive:
        assert json.loads(archive.read("tables/invitations.jsonl"))["token_digest"] is None
    copy = evenhand.study(evenhand.restore(tmp_path / "study.zip", f"copy of {study.name}"))
    client.put(f"{link}/0", params={"answer": "male"})
    assert (standing(copy, "Ada").links, standing(copy, "Ada").labels, standing(study, "Ada").labels) == (0, 0, 1)


def test_runs_are_mixed_and_each_attribute_of_the_target_is_asked(evenhand):
    evenhand.audit(DOCTOR, "mixed", ["gender", "skin_tone"], 20, method="quota", baseline=True)
    study, workspace = evenhand.study("mixed"), evenhand.workspace
    token = study.invite("Ada", 20).link.rpartition("/")[2]
    cards = workspace.invitations.cards(workspace.invitations.of_token(token).id)
    assert len({(card.subject, card.attribute) for card in cards}) == len(cards) == 80
    subjects = workspace.subjects.get([card.subject for card in cards if card.attribute == "gender"])
    assert len({subject.image.run_id for subject in subjects[:20]}) == 2


def test_where_everyone_counts_each_person_is_asked_about(evenhand, client, tmp_path):
    study = evenhand.create_study("teams")
    study.import_images(teams(tmp_path / "teams", ["mf", "ffm"]), DOCTOR).wait()
    study.label("pixels", everyone=True).wait()
    link = study.invite("Ada", attributes="gender").link
    assert [card["boxed"] for card in deck_of(client.get(link).text)["cards"]] == [True] * 5
    assert study.invite("Ada", attributes="gender", whole_images=True).images == 2


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        (" Me", {}, "could not tell who"),
        ("", {}, "Give the rater a name"),
        ("Ada", {"n": 0}, "at least one"),
        ("Ada", {"runs": [9]}, "no run"),
        ("Ada", {"attributes": "hat"}, "no attribute"),
        ("Ada", {"packet": "ada.zip"}, "must end in .html"),
    ],
)
def test_a_bad_invitation_stores_nothing(evenhand, name, options, message):
    if not (study := evenhand.create_study("refusals")).runs():
        evenhand.audit(DOCTOR, "refusals", "gender", 2)
    with pytest.raises(BadInput, match=message):
        study.invite(name, **options)
    assert not study.raters()


# Packets


@pytest.fixture
def answers(study, tmp_path):
    """Makes Ada a packet of six, and gives a function that writes the file of her answers to it."""
    code = deck_of(study.invite("Ada", 6, packet=tmp_path / "ada.html").packet.read_text())["packet"]["code"]

    def save(*values, saved=1, encoding="utf-8"):
        given = {place: value for place, value in enumerate(values) if value}
        file = tmp_path / f"answers ({saved}).txt"
        file.write_text(json.dumps({"evenhand_packet": code, "saved": saved, "answers": given}), encoding)
        return file

    return save


def test_a_packet_makes_the_round_trip_on_a_phone_with_no_network(study, browser, tmp_path):
    name = "Ada </script><b>"
    packet = study.invite(name, 4, packet=tmp_path / "ada.html").packet
    assert not re.search(f"{SECRET}|doctor|pixels", packet.read_text())
    for source in deck_of(packet.read_text())["packet"]["pictures"].values():
        assert_only_pixels(base64.b64decode(source.partition(",")[2]))

    phone = browser.new_context(viewport={"width": 390, "height": 664}, has_touch=True, is_mobile=True, offline=True)
    page, requests, errors, shown = phone.new_page(), [], [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.goto(packet.as_uri())
    expect(page.locator("h1").first).to_have_text(f"Hello, {name}")
    page.get_by_role("button", name="Start").tap()

    def answer(press, count):
        page.locator("[data-ready] img").wait_for()
        shown.append(page.locator("img").get_attribute("src"))
        press()
        expect(page.locator("#count")).to_have_text(f"{count} of 4 answered")

    answer(page.get_by_role("button", name="female").tap, 1)
    answer(lambda: page.keyboard.press("1"), 2)
    answer(page.get_by_role("button", name="Undo").tap, 1)
    page.reload()
    answer(lambda: page.keyboard.press("2"), 2)
    for button in page.get_by_role("button").all():
        expect(button).to_be_in_viewport(ratio=1)
    answer(page.get_by_role("button", name="Can’t tell").tap, 3)
    with page.expect_download() as download:
        page.get_by_role("button", name="Save my answers").tap()
    assert study.import_labels(download.value.path()).raters == {name: 3}
    phone.close()

    def label_of(source):
        """By the pixels that the rater saw, and not by anything that the packet says."""
        seen = Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))).resize((16, 16)).tobytes()
        distance = {
            image.id: sum(abs(a - b) for a, b in zip(seen, image.open().resize((16, 16)).tobytes(), strict=True))
            for image in study.run().images()
        }
        return labels(study, name).get(min(distance, key=distance.get))

    assert [label_of(shown[i]) for i in (0, 3, 4)] == [("female", True), ("male", True), ("unclear", True)]
    assert standing(study, name).ways == {"packet": 3}
    assert not errors and all(url.startswith(("file:", "data:", "blob:")) for url in requests)


def test_answers_import_twice_in_parts_and_out_of_turn(study, answers):
    early, late = answers("male", "male"), answers("female", "male", "unclear", saved=2, encoding="utf-16")
    assert "answers 2 of the 6 questions in Ada's packet" in study.import_labels(early, rater="Bo").lines[-1]
    assert study.import_labels(early).lines[0].startswith("No label was added")
    with pytest.raises(WouldReplace):
        study.import_labels(late, replace=False)
    assert study.import_labels([late, early]).replaced == 1
    assert "saved later" in study.import_labels(early).lines[-1]
    assert sorted(labels(study, "Ada").values()) == [("female", True), ("male", True), ("unclear", True)]
    assert study.import_labels(answers(*["male"] * 5, saved=0)).raters == {"Ada": 2}  # from another browser of hers
    assert [(rater.name, rater.labels) for rater in study.raters()] == [("Ada", 5)]


def test_answers_follow_renames_deletions_and_a_restore(evenhand, study, answers, tmp_path):
    file, workspace = answers("female", "male", "male"), evenhand.workspace
    [invitation] = workspace.invitations.of_packet(json.loads(file.read_text())["evenhand_packet"])
    first, second, third = workspace.subjects.get(
        [card.subject for card in workspace.invitations.cards(invitation.id)[:3]]
    )
    study.rater("Ada").rename("Ada L.")
    study.setup.group("gender", "female").rename("woman")
    study.run().image(second.id).delete()
    study.export(tmp_path / "study.zip")
    elsewhere = Inline(tmp_path / "elsewhere")
    for each in (study, elsewhere.study(elsewhere.restore(tmp_path / "study.zip"))):
        assert "Skipped 1 answer" in each.import_labels(file).lines[-1]
        expected = {each.run().image(first.name).id: ("woman", True), each.run().image(third.name).id: ("male", True)}
        assert labels(each, "Ada L.") == expected


def test_what_follows_a_skipped_question_is_not_blind(study, answers):
    assert "skips a question" in study.import_labels(answers("female", None, "male"), random_sample=True).lines[-1]
    assert sorted(labels(study, "Ada").values()) == [("female", True), ("male", False)]


def test_a_file_that_cannot_be_taken_says_why(evenhand, study, answers, tmp_path):
    file = answers("female")
    (tmp_path / "cut.json").write_text(file.read_text()[:-4])
    evenhand.audit(DOCTOR, "another", "gender", 2)

    def refusal(into, file, **options):
        with pytest.raises(BadInput) as refused:
            into.import_labels(file, **options)
        return str(refused.value)

    assert f"of the study '{study.name}'" in refusal(evenhand.study("another"), file)
    assert "is the packet itself" in refusal(study, tmp_path / "ada.html")
    assert "cut short" in refusal(study, [file, tmp_path / "cut.json"])
    assert "before anything had been answered" in refusal(study, answers(saved=3))
    assert "not a program's" in refusal(study, file, machine="tool")
    assert not labels(study, "Ada")
    study.rater("Ada").delete()
    assert "has been deleted" in refusal(study, file)


# The owner's side


def test_a_careless_rater_shows_and_can_be_left_out_and_taken_back(evenhand, study, tmp_path):
    for image in study.run().images():
        truth = "female" if int(re.search(r"\d+", image.name)[0]) % 2 else "male"
        for rater, value in (("Ada", truth), ("Bo", truth), ("Cy", "male"), ("Di", "male"), ("Ed", "male")):
            image.label("gender", value, rater, blind=True)
    assert seen(study.run().report(), "gender")["female"] == 0
    for careless in ("Cy", "Di"):
        study.rater(careless).leave_out("One answer\nthroughout")
    report = study.run().report()
    assert seen(report, "gender")["female"] == 0.5 and report.agreement["gender"].raters == ["Ada", "Bo", "Ed"]
    assert sum("12 labels by Cy, who was left out (One answer throughout)" in note for note in report.notes) == 1
    agreement = {each.name: (each.with_raters.agreed, each.with_raters.compared) for each in study.standings()}
    assert agreement == {"Ada": (6, 6), "Bo": (6, 6), "Cy": (6, 12), "Di": (6, 12), "Ed": (6, 12)}
    assert standing(study, "Ada").with_labeller.agreed > standing(study, "Ed").with_labeller.agreed

    study.export(tmp_path / "study.zip")
    copy = evenhand.study(evenhand.restore(tmp_path / "study.zip", f"copy of {study.name}"))
    assert copy.standings() == study.standings() and copy.run().report().notes == report.notes
    with pytest.raises(BadInput, match="only one of the two is left out"):
        study.rater("Cy").rename("Ed")
    for careless in ("Cy", "Di"):
        study.rater(careless).take_back()
    assert seen(study.run().report(), "gender")["female"] == 0


def test_a_table_named_like_an_invited_rater_is_not_theirs(study, tmp_path):
    study.invite("Ada", 2)
    (tmp_path / "ada.csv").write_text(f"file_name,gender\n{SECRET}0.png,male")
    assert "Ada" not in study.import_labels(tmp_path / "ada.csv").raters


def test_the_dashboard_invites_and_asks_who_is_labelling(evenhand, study, client):
    page = Headless(evenhand, study, rater="")
    link = re.search(r'value="(http\S+)"', page.submit(page.do(raters.ask_to_invite()), name="Ada", n="3").dialog)[1]
    assert len(deck_of(client.get(link).text)["cards"]) == 3
    page.do(raters.revoke("Ada"))
    assert client.get(link).status_code == 404

    asked = page.do(images.correct_label(study.run().images()[0].id, "gender", "male", None))
    with pytest.raises(BadInput, match="could not tell who"):
        page.submit(asked, rater="me")
    assert page.submit(asked, rater="Bo").rater == "Bo" and standing(study, "Bo").ways == {"dashboard": 1}


def test_the_commands(command, tmp_path):
    Inline(tmp_path / "home").audit(DOCTOR, "s", "gender", 3)
    assert re.fullmatch(r"http://127.0.0.1:\d+/rate/\w{32}\n", command("invite", "Ada", "--study", "s"))
    assert "only on this computer" in command.said
    assert command("invite", "Bo", "--study", "s", "--packet", "bo.html", "-n", 2, "--json")["questions"] == 2
    assert "--reason" in command("raters", "--study", "s", "--leave-out", "Bo", status=2)
    found = command("raters", "--study", "s", "--revoke", "ada", "--leave-out", "Bo", "--reason", "Guessed", "--json")
    assert [(each["links"], each["asked"], each["left_out"]) for each in found["raters"]] == [
        (0, 3, None),
        (0, 2, "Guessed"),
    ]
    assert "Left out" not in command("raters", "--study", "s", "--take-back", "Bo")
