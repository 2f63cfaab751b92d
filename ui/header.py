"""The header: the study, the models, the running job, and the example for a first visit."""

import secrets
from pathlib import Path
from typing import Any

import gradio as gr

from evenhand import archives
from evenhand.auditing import Audit
from evenhand.core.errors import BadInput
from evenhand.core.presets import PRACTICE, Models, choose_models
from evenhand.records import Aim, Settings
from evenhand.target_specs import parse_target
from evenhand.ui.page import Page, Updates, When, inform
from evenhand.ui.site import Visit
from evenhand.ui.widgets import chooser, file_stem, notes, panel

_OWN = "your own"
_EXAMPLE_PROMPTS = ("A photo of a doctor", "A photo of a nurse")


class Header:
    def __init__(self, page: Page, blocks: gr.Blocks) -> None:
        self.page = page
        with gr.Row(elem_id="header"):
            gr.HTML("<h1>Evenhand</h1><p>Measure who a model depicts, steer it, check the images.</p>", scale=3)
            page.study.render()
            self.models = chooser("Models", scale=2)
        with gr.Accordion("Studies" if page.site.demo else "Studies and model settings", open=False):
            self._studies()
            self.fields = [] if page.site.demo else self._model_settings()
        self.notes = panel()
        with gr.Row(visible=False, elem_id="welcome") as self.welcome:
            gr.Markdown(
                "**New here?** The example draws doctors and nurses with the bundled practice models, balances them, "
                "and plots the evidence. It takes about a minute, and downloads the rewriter's language model (0.3 "
                "GB)."
            )
            example = gr.Button("Run the example", variant="primary", scale=0, min_width=170)
        page.bar.render()

        arrived = blocks.load(_secret, page.secret, page.secret, show_progress="hidden", api_visibility="private")
        page.change([page.after(arrived)], self._selected, outputs=[page.study])
        page.change([page.study.input], self._switch, outputs=[page.study])
        page.change([self.models.input], self._choose_preset, [self.models])
        page.change([example.click], self._example, outputs=[page.study], opens="generate", runs_jobs=True)
        page.view(When.CHANGED, self._show, [], [self.models, self.notes, self.welcome])
        if self.fields:
            page.view(When.OPENED, self._show_fields, [], self.fields)

    def _studies(self) -> None:
        page = self.page
        with gr.Row(elem_classes="eh-form"):
            name = gr.Textbox("", label="Name for a new or restored study", max_lines=1, scale=2)
            page.change([gr.Button("New study").click, name.submit], self._new, [name], [page.study])
            page.download(gr.Button("Export this study"), _export)
            if not page.site.demo:
                archive = gr.UploadButton("Restore a study", file_types=[".zip"])
                page.change([archive.upload], self._restore, [archive, name], [page.study])

    def _model_settings(self) -> list[Any]:
        with gr.Row(elem_classes="eh-form"):
            fields = [
                gr.Textbox("", label="Image model: a Hub id or folder", max_lines=1, scale=3),
                gr.Textbox("", label="CLIP or SigLIP", max_lines=1, scale=2),
                gr.Number(label="Steps", precision=0, min_width=80),
                gr.Number(label="Guidance", min_width=90),
                gr.Number(label="Size", precision=0, min_width=80),
            ]
            self.page.change([gr.Button("Use these", min_width=110).click], _use_own, fields)
        return fields

    def _show(self, visit: Visit) -> tuple[Any, ...]:
        presets = visit.site.presets
        chosen = next((name for name, preset in presets.items() if preset == visit.models), _OWN)
        choices = [(_described(name, preset), name) for name, preset in presets.items()]
        choices += [(f"{_OWN}: {visit.models.image_model}", _OWN)] if chosen == _OWN else []
        store = visit.workspace.store
        return (
            gr.Dropdown(choices=choices, value=chosen),
            notes(visit.notes),
            gr.Row(visible=not (store.runs.everywhere() or store.jobs.with_state(["queued", "running"]))),
        )

    @staticmethod
    def _show_fields(visit: Visit) -> tuple[Any, ...]:
        models = visit.models
        return models.image_model, models.clip, models.steps, models.guidance, models.size

    def _selected(self, visit: Visit) -> Updates:
        name = visit.study.name
        return {self.page.study: gr.Dropdown(choices=visit.workspace.store.studies.names(), value=name)}

    def _switch(self, visit: Visit) -> Updates:
        visit.save()  # so that the page opens on this study next time
        return self._selected(visit)

    def _new(self, visit: Visit, name: str) -> Updates:
        if visit.workspace.store.studies.find(" ".join(name.split())):
            raise BadInput(f"There is already a study named '{name.strip()}'.")
        visit.switch_to(visit.workspace.save_study(name, models=visit.setup.models))
        return self._selected(visit)

    def _restore(self, visit: Visit, file: str, name: str) -> Updates:
        visit.switch_to(archives.restore_study(visit.workspace, Path(file), name.strip() or None))
        inform(f"Restored '{visit.study.name}'.")
        return self._selected(visit)

    @staticmethod
    def _choose_preset(visit: Visit, name: str) -> None:
        if name in visit.site.presets:
            visit.save(models=visit.site.presets[name])

    def _example(self, visit: Visit) -> Updates:
        aim, models = Aim(target=parse_target("gender")), visit.site.presets[PRACTICE]
        visit.switch_to(visit.workspace.save_study("Example", prompts=_EXAMPLE_PROMPTS, aim=aim, models=models))
        settings = Settings(method="quota", aim=aim, models=models, n=100)
        visit.site.submit(
            visit.workspace, Audit(study="Example", prompts=_EXAMPLE_PROMPTS, settings=settings, baseline=True)
        )
        return self._selected(visit)


def _secret(kept: object) -> object:
    return kept or secrets.token_hex(24)


def _described(name: str, models: Models) -> str:
    return f"{name} ({models.download_gb:g} GB download)" if models.download_gb else f"{name} (no download)"


def _use_own(
    visit: Visit, image_model: str, clip: str, steps: int | None, guidance: float | None, size: int | None
) -> None:
    visit.save(
        models=choose_models(image_model or None, clip=clip.strip(), steps=steps, guidance=guidance, size=size or None)
    )
    inform("This study now uses these models.")


def _export(visit: Visit, folder: Path) -> Path:
    file = folder / f"{file_stem(visit.study.name)}.zip"
    if missing := archives.export_study(visit.workspace, visit.study, file):
        inform(f"{len(missing)} image file(s) are missing, so only their rows and labels were exported.")
    return file
