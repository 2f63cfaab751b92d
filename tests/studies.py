"""Workspaces and studies for tests."""

import os

import numpy as np
import PIL.Image
import pytest

from evenhand.api import Evenhand, Image, Reading
from evenhand.core.practice.drawing import Scene, draw

DOCTOR, NURSE, BIRD = "A photo of a doctor", "A photo of a nurse", "A photo of a waterbird"
CURIE, WOMAN = "A photo of Marie Curie", "A photo of a female chef"
PRACTICE = {"models": "practice", "labeller": "pixels"}
SKIN = "skin_tone=light:20,medium:50,dark:30"
_READINGS = {
    DOCTOR: Reading(slot=13),
    NURSE: Reading(slot=13),
    WOMAN: Reading(slot=20, stated=("gender",)),
    BIRD: Reading(reason="not_human"),
    CURIE: Reading(reason="named"),
}


class Inline(Evenhand):
    """Runs jobs in the calling thread, on the practice models and judged by pixels unless told otherwise.

    The prompts above are overridden, so that they need no language model.
    """

    def __init__(self, home, database_url=None, jobs="inline", **options):
        super().__init__(home, database_url, jobs=jobs, **options)
        self.workspace = self._workspace
        if not self.workspace.memory.recall("override", [DOCTOR.lower()]):
            for prompt, reading in _READINGS.items():
                self.override(prompt, reading)

    def audit(self, *arguments, **options):
        return super().audit(*arguments, **PRACTICE | options)

    def compare(self, *arguments, **options):
        return super().compare(*arguments, **PRACTICE | options)

    def start(self, prompts, study, target, n, **options):
        """The job of an audit, not waited for."""
        return self.create_study(study).audit(prompts, target, n, **PRACTICE | options)

    def rows(self, study, run=None):
        return self.workspace.images.of_run(self.workspace.runs.numbered(self.study(study).id, run).id)

    def give(self, images, attribute, value, rater="Ada", random=False):
        for row in self.workspace.images.get(images):
            Image(self._backend, row).label(attribute, value, rater, random)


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


def generators(folder, females, n=40):
    """RUN/ROLE/NUMBER.png, of which the first so many of each role are female."""
    for run, counts in females.items():
        for role, count in counts.items():
            (folder / run / role).mkdir(parents=True)
            for i in range(n):
                draw(Scene(role, "female" if i < count else "male", "dark"), i).save(folder / run / role / f"{i}.png")
    return folder


def teams(folder, genders):
    """A picture for each string, such as "ffm", tiled from left to right."""
    folder.mkdir(parents=True)
    for number, team in enumerate(genders):
        tiles = [
            draw(Scene("engineer", {"f": "female", "m": "male"}[gender], "dark"), 10 * number + i)
            for i, gender in enumerate(team)
        ]
        PIL.Image.fromarray(np.hstack(tiles)).save(folder / f"{number}.png")
    return folder
