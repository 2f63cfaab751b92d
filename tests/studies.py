"""Workspaces and studies for tests."""

import os

import pytest

from evenhand import hand_labels, prompts
from evenhand.api import Evenhand
from evenhand.core.errors import BadInput
from evenhand.core.practice.drawing import Scene, draw
from evenhand.core.rewriting.reading import Reading
from evenhand.job_progress import run_queued
from evenhand.task import NeedsLabels

DOCTOR, NURSE, BIRD = "A photo of a doctor", "A photo of a nurse", "A photo of a waterbird"
CURIE, WOMAN = "A photo of Marie Curie", "A photo of a female chef"
SKIN = "skin_tone=light:20,medium:50,dark:30"
_READINGS = {
    DOCTOR: Reading(slot=13),
    NURSE: Reading(slot=13),
    WOMAN: Reading(slot=20, stated=("gender",)),
    BIRD: Reading(reason="not_human"),
    CURIE: Reading(reason="named"),
}


def know_prompts(workspace):
    """As a user's overrides, so that the language model is not needed for these prompts."""
    for prompt, reading in _READINGS.items():
        prompts.override(workspace, prompt, reading)


class Inline(Evenhand):
    """Runs jobs in the calling thread, on the practice models and judged by pixels unless told otherwise."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        know_prompts(self.workspace)

    def perform(self, task):
        return self.finish(task.queue(self.workspace))

    def finish(self, job_id):
        run_queued(self.workspace)
        job = self.workspace.store.jobs.get(job_id)
        assert not job.message.startswith("Unexpected"), job.message
        if job.state != "done":
            raise (NeedsLabels if job.state == "waiting" else BadInput)(job.message)
        return job_id

    def audit_task(self, *arguments, **options):
        return super().audit_task(*arguments, **{"models": "practice", "labeller": "pixels"} | options)

    def rows(self, study, run=None):
        return self.workspace.store.images.page(self.workspace.run(self.workspace.study(study), run).id, 0, 10**6)

    def give(self, images, attribute, value, rater="Ada", random=False):
        hand_labels.give(self.workspace, images, self.workspace.catalogue()[attribute], value, rater, random)


def seen(report, attribute, prompt=0):
    result = report.prompts[prompt]
    return {name: g.perceived for name, g in (result.attributes | result.intersections)[attribute].groups.items()}


def drawings(folder, females):
    """Twenty drawings per prompt with a metadata.csv, of which the first so many are female."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = ["file_name,prompt"]
    for prompt, count in females.items():
        role = prompt.split()[-1]
        for i in range(20):
            draw(Scene(role, "female" if i < count else "male", "dark"), i).save(folder / f"{role}{i}.png")
            lines.append(f"{role}{i}.png,{prompt}")
    (folder / "metadata.csv").write_text("\n".join(lines))
    return folder


def lacking(program):
    (pytest.fail if os.environ.get("EVENHAND_CI") else pytest.skip)(f"{program} is not installed.")
