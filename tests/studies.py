"""Workspaces and studies for tests."""

import os
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import PIL.Image
import pytest

from evenhand.api import Evenhand, Image, Reading
from evenhand.core.practice.drawing import Scene, draw
from evenhand.storage.database import Database

DOCTOR, NURSE, BIRD = "A photo of a doctor", "A photo of a nurse", "A photo of a waterbird"
CURIE, WOMAN = "A photo of Marie Curie", "A photo of a female chef"
AVATARS = {"models": "avatars", "labeller": "pixels"}
PRACTICE = {"models": "practice", "labeller": "pixels"}
SKIN = "skin_tone=light:20,medium:50,dark:30"
_READINGS = {
    DOCTOR: Reading(slot=13),
    NURSE: Reading(slot=13),
    WOMAN: Reading(slot=20, stated=("gender",)),
    BIRD: Reading(reason="not_human"),
    CURIE: Reading(reason="named"),
    **dict.fromkeys(("doctor", "nurse", "chef", "engineer"), Reading(slot=0)),  # as `generators` names its folders
}


@cache
def _empty_database():
    with TemporaryDirectory() as folder:
        Database(Path(folder), None)
        return Path(folder, "evenhand.sqlite").read_bytes()


def empty_workspace(home):
    """Put a copy of an empty database in `home` if it has none, so that the migrations run once in a process."""
    if not (file := Path(home, "evenhand.sqlite")).exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(_empty_database())
    return home


class Inline(Evenhand):
    """Runs jobs in the calling thread. Audits use `defaults`, the cheap source and pixels, unless told otherwise.

    The prompts above are overridden, so that they need no language model.
    """

    def __init__(self, home, database_url=None, jobs="inline", defaults=AVATARS, **options):
        self.defaults = defaults
        super().__init__(home if database_url else empty_workspace(home), database_url, jobs=jobs, **options)
        self.workspace = self._workspace
        if not self.workspace.library.overrides():
            for prompt, reading in _READINGS.items():
                self.override(prompt, reading)

    def audit(self, *arguments, **options):
        return super().audit(*arguments, **self.defaults | options)

    def compare(self, *arguments, **options):
        return super().compare(*arguments, **self.defaults | options)

    def start(self, prompts, study, target, n, **options):
        """The job of an audit, not waited for."""
        return self.create_study(study).audit(prompts, target, n, **self.defaults | options)

    def rows(self, study, run=None):
        return self.workspace.images.of_run(self.workspace.runs.numbered(self.study(study).id, run).id)

    def give(self, images, attribute, value, rater="Ada", random=False):
        for subject in self.workspace.subjects.get(list(self.workspace.subjects.main_ids(images).values())):
            Image(self._backend, subject).label(attribute, value, rater, random)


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
