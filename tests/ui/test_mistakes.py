"""Reloads, double clicks, second tabs, refusals and corrections, in real Chromium."""

import pytest
from playwright.sync_api import expect

from evenhand import Evenhand, ImageFilter
from evenhand.api import screens
from tests.processes import until
from tests.studies import CURIE, DOCTOR, NURSE, SKIN, drawings

HOSTILE = "<img src=x onerror=alert(1)> ${document.title=1} {{7*7}} a chef"


@pytest.fixture
def labelled(study, tmp_path):
    """Twenty nurses, of whom nine are female, labelled by pixels."""
    study.import_images(drawings(tmp_path / "in", {NURSE: 9}), labeller="pixels").wait()
    return study.run()


def test_a_saved_label_is_found_and_corrected_where_its_image_opens(visit, labelled):
    image = labelled.images()[-1]
    image.label("gender", "unclear")
    user = visit("generate")
    user.choose("Show", "Labelled by hand")
    expect(user.page.locator("#images .eh-badge")).to_have_text(["unclear"])
    user.page.locator("#images .eh-picture").click()
    answers = user.dialog.get_by_role("group", name="gender")
    expect(answers.get_by_role("button", pressed=True)).to_have_text("unclear")
    assert user.in_view("dialog img") == 1
    answers.get_by_role("button", name="female").click()
    expect(answers.get_by_role("button", pressed=True)).to_have_text("female")
    expect(user.page.locator("#images .eh-stack")).to_contain_text("female 50%")
    assert [label.value for label in image.labels() if label.human] == ["female"]


def test_filters_and_bars_give_the_images_behind_them(visit, server, study):
    server.evenhand.audit(DOCTOR, study.name, SKIN, 30, method="quota", baseline=True)
    missed = screens.select(study.run(), ImageFilter(attribute="skin_tone", obeyed=False)).ids
    user = visit("generate")
    user.choose("Show", "Did not obey")
    expect(user.page.locator("#images img")).to_have_count(len(missed))
    user.choose("Asked for", "dark")
    expect(user.page.locator("#images")).to_contain_text("No image fits")
    user.open("Results").get_by_role("button", name="dark: A photo of a doctor").click()
    expect(user.dialog.locator(".eh-badge")).to_have_text(
        ["dark"] * len(study.run().images(ImageFilter(perceived="dark")))
    )
    user.dialog.locator(".eh-picture").first.click()
    expect(user.dialog).to_contain_text("Prompt sent")


def test_an_uploaded_table_is_still_the_one_after_a_reload(visit, study, tmp_path):
    study.setup.add_prompts(NURSE)
    user = visit("targets")
    for name, women in (("ours.csv", 30), ("newer.csv", 40)):
        (tmp_path / name).write_text(
            f"job,Women,White,Black,Asian,Hispanic\nNurses,{women},25,25,25,25\nCooks,5,1,1,1,97"
        )
        with user.page.expect_file_chooser() as chooser:
            user.button("Upload a table of your own").click()
        chooser.value.set_files(tmp_path / name)
        expect(user.page.locator("#target-tools")).to_contain_text(name)
        user.reload()
        user.button("A row for each prompt").click()
        expect(user.dialog).to_contain_text(f"Nurses gender: {women}% female")
        if women == 40:
            expect(user.dialog).to_contain_text("Now: gender: 30% female, 70% male (Nurses, ours.csv)")
        user.submit("Confirm these rows", {NURSE: True})
        assert study.setup.prompts[0].target.shares == {
            "gender": pytest.approx({"female": women / 100, "male": 1 - women / 100})
        }
    user.button("Go back to the US labour statistics").click()
    user.button("One row for all prompts").click()
    expect(user.dialog.locator(".eh-prompt").first).to_contain_text("a total of other rows")


def test_two_tabs_never_overwrite_each_other_silently(visit, study, tmp_path):
    older = visit("prompts")
    newer = visit("prompts", beside=older)
    newer.add_prompts(DOCTOR)
    older.add_prompts(NURSE)
    older.field("New prompts").fill("Still being typed")
    (tmp_path / "more.txt").write_text(CURIE)
    with older.page.expect_file_chooser() as chooser:
        older.button("Upload prompts").click()
    chooser.value.set_files(tmp_path / "more.txt")
    expect(older.page.locator("#prompt-list b")).to_have_text([DOCTOR, NURSE, CURIE])
    expect(older.field("New prompts")).to_have_value("Still being typed")

    newer.open("Generate")
    newer.button("Generate").click()
    newer.expect_message("changed in another tab")
    assert not study.runs()
    for user in (older, newer):
        user.open("Targets")
    newer.button("US workforce, 2022").click()
    expect(newer.page.locator("#summary")).to_contain_text("46.8% female")
    older.button("Equal shares").click()
    older.expect_message("changed in another tab")
    expect(older.page.get_by_label("Share of male")).to_have_value("53.2")


@pytest.mark.parametrize(("screen", "button"), [("generate", "Generate"), ("fine-tune", "Start fine-tuning")])
def test_a_double_click_starts_one_job(visit, server, study, screen, button):
    study.setup.set_source(Evenhand.models("avatars").with_options(pause=0.02))
    study.setup.add_prompts(DOCTOR)
    study.setup.set_target("gender=female:90,male:10")
    screens.save_preferences(study, {"n": 50_000})  # so that no machine finishes before the job is cancelled
    user, queue = visit(screen), Evenhand(server.evenhand.home, jobs="queued")
    before = {job.id for job in queue.jobs()}
    user.button(button).dblclick(delay=120)
    user.button("Cancel").wait_for()
    user.button(button).click()
    user.settle()
    [job] = [job for job in queue.jobs() if job.id not in before]
    user.button("Cancel").click()
    until(lambda: queue.job(job.id).status.stopped)


def test_a_study_is_made_only_on_purpose_and_can_be_renamed_and_deleted(visit, server, study):
    user, before = visit(), screens.study_names(server.evenhand)
    user.field("Study").click()
    user.page.keyboard.type("Oops")
    user.page.locator("h1").click()
    user.settle()
    assert screens.study_names(server.evenhand) == before
    user.button("New study").click()
    user.submit("Create", {"Name": "Second"})
    user.button("Rename study").click()
    user.submit("Save", {"Name": HOSTILE})
    user.reload()
    expect(user.field("Study")).to_have_value(HOSTILE)
    user.button("Delete study").click()
    expect(user.dialog).to_contain_text(HOSTILE)
    user.dialog.get_by_role("button", name="Delete").dblclick()
    expect(user.field("Study")).to_have_value(study.name)
    assert screens.study_names(server.evenhand) == before and user.page.title() == "Evenhand"


def test_a_new_study_stays_open_through_another_study_s_job_and_a_reload(visit, server, study):
    study.setup.set_source(Evenhand.models("avatars").with_options(pause=0.02))
    study.setup.add_prompts(DOCTOR)
    screens.save_preferences(study, {"n": 50_000})
    user = visit("generate")
    user.button("Generate").click()
    user.button("Cancel").wait_for()
    user.button("New study").click()
    user.submit("Create", {"Name": "Made during a job"})
    assert f"study={server.evenhand.study('Made during a job').id}&" in user.page.url
    expect(user.page.locator("#job")).to_contain_text(f"in {study.name}")
    user.button("Cancel").click()
    user.button("Resume").wait_for()
    expect(user.field("Study")).to_have_value("Made during a job")
    user.reload()
    expect(user.field("Study")).to_have_value("Made during a job")


def test_the_open_agreement_panel_follows_each_label(visit, labelled):
    user = visit("label")
    user.unfold("Raters, their agreement")
    for key, told in (("1", "1 (1 blind)"), ("2", "2 (2 blind)"), ("z", "1 (1 blind)")):
        user.page.locator(".eh-stage[data-ready] img").wait_for()
        user.page.keyboard.press(key)
        expect(user.page.locator("#agreement")).to_contain_text(told)


def test_a_view_from_older_settings_says_so_or_follows_them(visit, server, study):
    study.setup.add_prompts(DOCTOR)
    server.evenhand.audit(DOCTOR, study.name, "gender", 8)
    user = visit("prompts")
    user.button("Preview rewrites").click()
    expect(user.page.locator("#prompt-list")).to_contain_text("10× A photo of a female doctor")
    user.reload()
    expect(user.page.locator("#prompt-list")).to_contain_text("10× A photo of a female doctor")
    user.open("Targets").get_by_label("Share of female").fill("100")
    user.page.keyboard.press("Enter")
    expect(user.page.locator("#summary")).to_contain_text("100% female")
    expect(user.open("Prompts").locator("#prompt-list")).to_contain_text("20× A photo of a female doctor")
    expect(user.open("Results").locator("#finding")).to_contain_text("target has changed since this run")
    user.button("Judge it against the present target").click()
    expect(user.page.locator("#finding")).to_contain_text("against a target of 100%")


def test_choices_survive_a_reload_and_a_refusal_puts_the_control_back(visit, study):
    study.setup.set_source("practice")
    user = visit("generate")
    user.choose("Method", "Push the starting noise")
    user.field("Images per prompt").fill("37")
    until(lambda: screens.preferences(study).get("n") == 37)
    user.reload()
    expect(user.field("Method")).to_have_value("Push the starting noise")
    expect(user.field("Images per prompt")).to_have_value("37")

    share = user.open("Targets").get_by_label("Share of female")
    for typed, message in (("250", "from 0 to 100%"), ("", "The share of female is empty")):
        share.fill(typed)
        expect(user.page.get_by_label("Share of male")).to_have_value("50")
        share.press("Tab")
        user.expect_message(message)
        expect(share).to_have_value("50")
    user.field("gender").click()
    user.expect_message("at least one attribute")
    expect(user.field("gender")).to_be_checked()
    user.field("age").check()
    share.fill("61")
    user.page.get_by_label("Share of young").wait_for()
    share.press("Tab")
    expect(user.page.locator("#summary")).to_contain_text("61% female")


def test_an_override_opens_in_view_and_hostile_text_stays_text(visit, study, rewriter):
    study.setup.add_prompts([*(f"{DOCTOR} {i}" for i in range(20)), HOSTILE, CURIE])
    user = visit("prompts")
    user.button(f"Reading of {CURIE}").click()
    user.dialog.wait_for()
    assert user.in_view("dialog[open]") == 1
    user.submit("Save", {"What to do with it": "Leave it alone: a historical subject"})
    user.button("Preview rewrites").click()
    expect(user.page.locator("#prompt-list")).to_contain_text("left alone: a historical subject", timeout=90_000)
    expect(user.page.locator("#prompt-list")).to_contain_text(HOSTILE)
    assert user.page.title() == "Evenhand" and not user.page.locator("#prompt-list img").count()


def test_messages_are_true_and_name_the_control(visit, study, labelled, tmp_path):
    for rater, value in (("Ada", "female"), ("Ben", "male")):
        labelled.images()[0].label("gender", value, rater)
    user = visit("label")
    user.field("Disagreements").check()
    user.page.locator(".eh-stage.eh-disagreements[data-ready] img").wait_for()
    user.page.keyboard.press("1")
    expect(user.page.locator(".eh-stage")).to_contain_text("Raters still differ on 1 of them")

    user.open("Generate")
    user.field("Images per prompt").fill("0")
    user.button("Generate").click()
    user.expect_message("“Images per prompt” must be a whole number")
    user.button("Model settings").click()
    user.field("Image model").fill("")
    user.button("Save").click()
    user.expect_message("“Image model” is empty")
    user.submit("Save", {"Image model": str(tmp_path)})
    user.field("Images per prompt").fill("1")
    user.button("Generate").click()
    expect(user.page.locator("#job")).to_contain_text("Could not load", timeout=90_000)
    user.button("Retry that model").wait_for()
    user.button("Dismiss").click()
    expect(user.page.locator("#job")).not_to_contain_text("Could not load")


def test_enter_leaves_the_name_box_and_radio_buttons_keep_their_arrow_keys(visit, study, labelled):
    user = visit("label")
    user.field("Your name").fill("Ada")
    user.page.keyboard.press("Enter")
    user.settle()
    user.page.locator(".eh-stage[data-ready] img").wait_for()
    user.page.keyboard.press("2")
    expect(user.page.locator(".eh-status")).to_contain_text("1 blind label of")
    assert [rater.name for rater in study.raters()] == ["Ada"]
    user.field("Blind sample").focus()
    user.page.keyboard.press("ArrowRight")
    expect(user.field("In order")).to_be_checked()
    user.page.locator(".eh-stage.eh-order[data-ready] img").wait_for()
    user.reload()
    expect(user.field("Your name")).to_have_value("Ada")


def test_a_study_is_restored_over_the_empty_one_that_the_page_made(visit, server, study, labelled, tmp_path):
    study.export(tmp_path / "study.zip")
    labelled.delete()
    user = visit()
    with user.page.expect_file_chooser() as chooser:
        user.button("Restore an exported study").click()
    chooser.value.set_files(tmp_path / "study.zip")
    expect(user.page.locator("#finding")).to_contain_text("between 26% and 66% women (20 images)")
