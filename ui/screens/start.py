"""Start: three ways in, each a few clicks from a finding."""

from pathlib import Path

import gradio as gr

from evenhand.api import BadInput, Reading, Source, Targets, files
from evenhand.api.display import fragment
from evenhand.ui.dialogs import importing
from evenhand.ui.dialogs.forms import Form, ask, field
from evenhand.ui.page import Page, Screen, Updates
from evenhand.ui.sidebar import model_choices, preset_of
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import form_row, inform, intro, line, main_button, panel, whole_number

_EXAMPLE, _EXAMPLE_PROMPTS = "Example", ("A photo of a doctor", "A photo of a nurse")
_FOLDER = "Or a folder on this machine"


class Start(Screen):
    name, title = "start", "Start"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        panel(fragment("screens.start"))
        with self.output(gr.Column(visible=False, elem_id="import")) as self._import_form:
            intro(
                "JPEG, PNG or WebP, or a zip of them. Each image's prompt comes from a metadata table or a recipe's "
                "log, a .txt beside it, the file's own metadata, or the names of its folders."
            )
            uploads = gr.File(
                label="Images, a zip, metadata.csv", file_count="multiple", height=140, elem_id="image-upload"
            )
            with form_row():
                # A hidden input can still be set over HTTP, so the demo gets a constant that stays on the server.
                folder = gr.State("") if page.site.demo else line(_FOLDER, scale=2)
                prompt = line("Prompt for images without one", scale=2)
            with form_row():
                name, pool = (
                    line("Name of the run", placeholder="imported"),
                    line("Name of a set, to judge all its prompts as one"),
                )
                page.on([main_button("Import and label").click], _import, [uploads, folder, prompt, name, pool])
            self._import_notes = self.output(panel(max_height=240, elem_id="imported"))
        if not page.site.demo:
            archive = gr.UploadButton("Restore an exported study", file_types=[".zip"], size="sm", elem_id="restore")
            page.on([archive.upload], _restore, [archive])
            page.action("restore", lambda visit, form: _restore(visit, visit.tab.seen["archive"], form["name"]))
        page.action("example", _example)
        page.action("ask to audit", _ask_to_audit)
        page.action("audit", _audit)
        page.action("show the import", lambda visit: visit.choose({"importing": True}))

    def show(self, visit: Visit) -> Updates:
        if not visit.chosen("importing"):
            return {self._import_form: gr.Column(visible=False)}
        return {self._import_form: gr.Column(visible=True), self._import_notes: fragment("notes", _import_notes(visit))}


def _import_notes(visit: Visit) -> list[str]:
    """What the study's latest import did, or else what the first would download."""
    for job in visit.evenhand.jobs():
        if (job.kind, job.study_id, job.state) == ("import", visit.study.id, "done"):
            return visit.evenhand.job(job.id).result().lines[:200]
    return [f"Labelling takes up to a second an image on a CPU. {visit.study.forecast_import(visit.labeller())}"]


def _import(visit: Visit, uploads: list[str] | None, folder: str, prompt: str, name: str, pool: str) -> None:
    if bool(uploads) == bool(folder.strip()):
        raise BadInput(
            "Either drop files above" + ("." if visit.site.demo else f", or fill in “{_FOLDER}”, but not both.")
        )
    if not visit.site.demo or not visit.study.setup.source:
        visit.study.setup.set_source(visit.source)  # imported images are labelled with its encoder
    options = {"prompt": prompt.strip() or None, "name": name.strip() or "imported", "into_set": pool.strip() or None}
    importing.import_images(visit, uploads or folder.strip(), **options)


def _restore(visit: Visit, file: str, name: str | None = None) -> None:
    try:
        restored = visit.evenhand.restore(file, name)
    except BadInput as error:
        if name or "already a study" not in str(error):
            raise
        visit.tab.seen["archive"] = file
        return ask(
            visit,
            "Restore the study",
            "restore",
            [field("name", "Name", Path(file).stem + " 2")],
            "Restore",
            str(error),
        )
    visit.switch_to(visit.evenhand.study(restored))
    visit.open("results")
    inform(f"Restored '{restored}'.")


def _example(visit: Visit) -> None:
    """Its two prompts are read already, so that it needs no language model. A study of the user's is never touched."""
    names, source = visit.evenhand.study_names().values(), visit.site.presets["practice"]
    examples = [study for study in visit.evenhand.studies() if study.setup.preferences.get("is the example")]
    free_name = next(
        name for n in range(1, len(names) + 2) if (name := f"{_EXAMPLE} {n}".removesuffix(" 1")) not in names
    )
    study = examples[0] if examples else visit.evenhand.create_study(free_name)
    if not examples:
        study.setup.save_preferences({"is the example": True})
        study.setup.set_source(source)
        study.setup.set_target("gender")
    study.setup.add_prompts(_EXAMPLE_PROMPTS)
    for text in _EXAMPLE_PROMPTS:
        study.setup.prompt(text).override(Reading(slot=len("A photo of a ")))
    visit.switch_to(study)
    visit.follow(study.audit(_EXAMPLE_PROMPTS, "gender", 100, method="quota", models=source, baseline=True), "generate")


def _audit_choices(visit: Visit, form: Form | None) -> tuple[str, Source, int]:
    """The name of the prompt set, or "" for the study's own prompts, the model, and the images per prompt."""
    if not form:
        return "" if visit.study.setup.prompts else next(iter(files.prompt_sets())), visit.source, 64
    return (
        form["prompts"],
        visit.site.presets.get(form["model"], visit.source),
        whole_number(form["n"], "Images per prompt, at most"),
    )


def _ask_to_audit(visit: Visit, form: Form | None = None) -> None:
    name, source, n = _audit_choices(visit, form)
    prompts = files.prompt_set(name).prompts if name else visit.prompts
    forecast = visit.study.forecast(
        [], prompts, Targets(target=visit.study.setup.target), n, models=source, labeller=visit.judge
    )
    own, model = len(visit.study.setup.prompts), preset_of(visit, source)
    visit.dialog = fragment("dialogs.audit", files.prompt_sets(), name, own, model_choices(visit), model, n, forecast)


def _audit(visit: Visit, form: Form) -> None:
    visit.require_seen_setup()
    name, source, n = _audit_choices(visit, form)
    setup = visit.study.setup
    setup.set_source(source)
    prompts = setup.add_prompt_set(name) if name else visit.prompts
    visit.choose({"n": n})
    if visit.tries_the_model_first(len(prompts) * n, prompts[0]):
        return
    visit.follow(
        visit.study.audit(
            prompts,
            setup.targets.only_for(prompts),
            n,
            models=source,
            labeller=visit.judge,
            until_settled=bool(visit.judge),
        ),
        "generate",
    )
