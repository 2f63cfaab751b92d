"""Start: four ways in, each a few clicks from a finding."""

from typing import Any, NamedTuple

import gradio as gr

from evenhand.api import BadInput, Source, Targets, files, screens, start_screen
from evenhand.ui.action import Action
from evenhand.ui.dialogs import importing, restoring
from evenhand.ui.markup import FRAGMENTS, Template
from evenhand.ui.page import Page, Screen
from evenhand.ui.sidebar import model_choices, preset_of
from evenhand.ui.state import Following
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import Updates, form_row, intro, line, main_button, panel, whole_number

_FOLDER = "Or a folder on this machine, or a dataset's Hub id"
_PRECISIONS = ("10", "5", "2.5")


class Start(Screen):
    name, title = "start", "Start"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        panel(_HTML.start())
        self._real_audit = self.output(panel(elem_id="real-audit"))
        with self.output(gr.Column(visible=False, elem_id="import")) as self._import_form:
            intro(
                "JPEG, PNG or WebP, or a zip of them. Each image's prompt comes from a metadata table or a recipe's "
                "log, a .txt beside it, the file's own metadata, or the names of its folders. A dataset of Parquet "
                "files has its prompts in a column."
            )
            uploads = gr.File(
                label="Images, a zip, metadata.csv, Parquet files",
                file_count="multiple",
                height=140,
                elem_id="image-upload",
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
            with form_row():
                replace = gr.Checkbox(label="Replace the prompts of images that the study has already")
                inputs = [uploads, folder, prompt, name, pool, replace]
                page.on([main_button("Import and label").click], _import, inputs)
            self._import_notes = self.output(panel(max_height=240, elem_id="imported"))
        if not page.site.demo:
            archive = gr.UploadButton("Restore an exported study", file_types=[".zip"], size="sm", elem_id="restore")
            page.on([archive.upload], restoring.restore, [archive])

    def show(self, visit: Visit) -> Updates:
        updates = {self._real_audit: _about_the_real_audit(visit)}
        if not visit.choices.importing:
            return updates | {self._import_form: gr.Column(visible=False)}
        notes = FRAGMENTS.notes(_import_notes(visit))
        return updates | {self._import_form: gr.Column(visible=True), self._import_notes: notes}


def _about_the_real_audit(visit: Visit) -> str:
    """While it is being fetched into this study, or if that failed."""
    jobs = (job for job in visit.evenhand.jobs() if (job.kind, job.study_id) == ("example", visit.study.id))
    if not (job := next(jobs, None)) or not (job.active or job.state == "failed"):
        return ""
    if job.active:  # after a reload or a Resume too, the page goes on to the finding
        visit.tab.view.following = Following(job.id, "start", "compare")
    return _HTML.real_audit(job, start_screen.example_credit())


def _import_notes(visit: Visit) -> list[str]:
    """What the study's latest import did, or else what the first would download."""
    for job in visit.evenhand.jobs():
        if job.kind.startswith("import") and (job.study_id, job.state) == (visit.study.id, "done"):
            return visit.evenhand.job(job.id).result().lines[:200]
    try:
        forecast = screens.forecast_import(visit.study, visit.labeller())
    except BadInput as refusal:  # the labeller cannot read real images, but these may be practice ones
        return [str(refusal)]
    return [f"Labelling takes up to a second an image on a CPU. {forecast}"]


def _import(
    visit: Visit, uploads: list[str] | None, folder: str, prompt: str, name: str, pool: str, replace: bool
) -> None:
    if bool(uploads) == bool(folder.strip()):
        raise BadInput(
            "Either drop files above" + ("." if visit.site.demo else f", or fill in “{_FOLDER}”, but not both.")
        )
    if not visit.site.demo or not visit.study.setup.source:
        visit.study.setup.set_source(visit.source)  # imported images are labelled with its encoder
    options = {"prompt": prompt.strip() or None, "name": name.strip() or None, "into_set": pool.strip() or None}
    importing.import_images(visit, uploads or folder.strip(), replace_prompts=bool(replace), **options)


@Action
def try_example(visit: Visit) -> None:
    study, job = start_screen.start_practice(visit.evenhand, visit.site.presets["practice"])
    visit.switch_to(study.id)
    visit.follow(job, "generate")


@Action
def see_real_audit(visit: Visit) -> None:
    study, job = start_screen.start_example(visit.evenhand)
    visit.switch_to(study.id)
    visit.follow(job, "start", "compare")


class _AuditChoices(NamedTuple):
    """`prompt_set` is "" for the study's own prompts. `precision` is in points, and `n` is a cap for each prompt."""

    prompt_set: str
    source: Source
    n: int = 64
    precision: str = "5"
    each_prompt: bool = True

    @classmethod
    def of(cls, visit: Visit) -> "_AuditChoices":
        if not (form := visit.form):
            return cls("" if visit.study.setup.prompts else next(iter(files.prompt_sets())), visit.source)
        if (precision := form.get("precision", "5")) not in _PRECISIONS:
            raise BadInput("That precision is not on offer.")
        source, n = (
            visit.site.presets.get(form["model"], visit.source),
            whole_number(form["n"], "Images per prompt, at most"),
        )
        return cls(form["prompts"], source, n, precision, "each_prompt" in form)

    def request(self, visit: Visit) -> dict[str, Any]:
        """The options of the audit and of its forecast. With no labeller, nothing can stop early."""
        early = {"precision": float(self.precision) / 100, "until_settled": self.each_prompt}
        return {"n": self.n, "models": self.source} | (early if visit.study.setup.label_by_machine else {})


@Action
def ask_to_audit(visit: Visit) -> None:
    chosen, setup = _AuditChoices.of(visit), visit.study.setup
    prompts = files.prompt_set(chosen.prompt_set).prompts if chosen.prompt_set else visit.prompts
    forecast = visit.study.forecast(prompts, Targets(target=setup.target), **chosen.request(visit))
    models, precisions = model_choices(visit), _PRECISIONS if setup.label_by_machine else ()
    visit.dialog = _HTML.audit(
        files.prompt_sets(), len(setup.prompts), models, preset_of(visit, chosen.source), precisions, chosen, forecast
    )


@Action
def start_audit(visit: Visit) -> None:
    visit.require_seen_setup()
    chosen, setup = _AuditChoices.of(visit), visit.study.setup
    setup.set_source(chosen.source)
    prompts = setup.add_prompt_set(chosen.prompt_set) if chosen.prompt_set else visit.prompts
    visit.choices.n = chosen.n
    request = {"prompts": prompts, "target": setup.targets.only_for(prompts), **chosen.request(visit)}
    if not visit.tries_the_model_first(visit.study.forecast(**request), prompts[0]):
        visit.follow(visit.study.audit(**request), "generate")


@Action
def show_import(visit: Visit) -> None:
    visit.choices.importing = True


_HTML = Template(
    "screens/start.html",
    try_example=try_example,
    see_real_audit=see_real_audit,
    ask_to_audit=ask_to_audit,
    show_import=show_import,
    start_audit=start_audit,
)
