"""Statistics from another country, from the upload to a verdict."""

from playwright.sync_api import expect

from evenhand.ui.dialogs import tables
from tests.studies import DOCTOR
from tests.ui.headless import Headless

ILOSTAT = "ref_area.label,source.label,sex.label,classif1.label,time,obs_value\n" + "".join(
    f"Nod,Labour survey,Sex: {sex},Occupation: {job},2031,{figure}\n"
    for job, figures in (("Managers", (20.0, 13.0, 7.0)), ("Doctors", (10.0, 4.0, 6.0)))
    for sex, figure in zip(("Total", "Male", "Female"), figures, strict=True)
)


def upload(user, file, text):
    file.write_text(text, encoding="utf-8")
    with user.page.expect_file_chooser() as chooser:
        user.button("Upload a table of your own").click()
    chooser.value.set_files(file)


def test_from_an_ilostat_table_to_a_verdict(visit, study, tmp_path):
    user = visit("targets")
    upload(user, tmp_path / "ilostat.csv", ILOSTAT)
    user.submit("Use Doctors")
    expect(user.page.locator("#target-in-use")).to_contain_text("Labour survey, Nod, 2031")
    user.button("Say where this target is from, and why you chose it").click()
    user.submit("Save", {"Why you chose it": "We sell <b>there</b>."})
    user.button("Add a group or an attribute").click()
    user.submit("Add", {"Attribute": "gender", "Groups": "non-binary"})
    user.add_prompts(DOCTOR)
    study.audit(n=40, method="quota").wait()
    user.reload()
    user.open("Results")
    user.unfold("Every figure")
    expect(user.page.locator("#screens")).to_contain_text("Why it was chosen: We sell <b>there</b>.")
    assert study.run().report().prompts[0].attributes["gender"].groups["female"].target == 0.6


def test_an_unclear_table_is_shown_and_its_columns_are_chosen(visit, study, tmp_path):
    user = visit("targets")
    upload(user, tmp_path / "praca.csv", "Zawód;Ogółem;Kobiety\nKucharze;500;200\n")
    expect(user.dialog.locator("table")).to_contain_text("Kucharze")
    user.dialog.get_by_label("Kobiety").select_option(label="Gender: female")
    user.dialog.get_by_label("Ogółem").select_option(label="Everyone (the total)")
    user.dialog.get_by_role("button", name="Use it").click()
    user.submit("Use Kucharze")
    assert study.setup.target.shares["gender"] == {"female": 0.4, "male": 0.6}


def test_a_table_outlasts_its_upload_and_goes_when_it_is_replaced_or_its_study_is_deleted(evenhand, tmp_path):
    user = Headless(evenhand, study := evenhand.create_study("s"))
    for name in ("old.csv", "new.csv"):
        (upload := tmp_path / name).write_text(ILOSTAT)
        tables.use_upload(user.visit(), str(upload))
        upload.unlink()
    user.submit(user.do(tables.check_columns()))
    assert "Managers" in user.do(tables.find_row()).dialog
    assert [file.name for file in evenhand.home.rglob("*.csv")] == ["new.csv"]
    study.delete()
    assert not list(evenhand.home.rglob("*.csv"))
