"""The study that shows a real audit."""

import re
from collections.abc import Mapping
from itertools import chain, count

from filelock import FileLock

from evenhand.api.backend import Backend
from evenhand.api.job import Job
from evenhand.api.study import Study
from evenhand.core.limits import name_key
from evenhand.core.prompts.reading import Reading
from evenhand.tasks.importing.example import Example, ImportExample

_NAME, _TARGET = "Real audit", "gender"


def start_example(backend: Backend) -> tuple[Study, Job[None]]:
    """The example's study, and the job that fetches whatever it lacks. A study that the user has changed is left be."""
    example, workspace = Example.load(), backend.workspace
    with FileLock(workspace.home / ".example.lock"):  # so that two clicks at once make one study and one job
        names = workspace.studies.names()
        earlier = (Study(backend, id) for id, name in names.items() if re.fullmatch(rf"{_NAME}( \d+)?", name))
        study = next((each for each in earlier if _is_untouched(each, example)), None) or _new_study(backend, example)
        task = ImportExample(study=study.id)
        for status in backend.jobs.recent():
            if (status.kind, status.study_id) == (task.kind, study.id) and status.state != "done":
                return study, Job[None](backend, status.id).resume()
        return study, Job[None]._start(backend, task)


def _is_untouched(study: Study, example: Example) -> bool:
    """Whether it holds the example, or the start of it, and nothing else. Labels that the user has added may stay."""
    sizes, setup = {generator.title: len(generator.images) for generator in example.generators}, study.setup
    complete = [run for run in study.runs() if run._record.complete]
    return (
        [prompt.text for prompt in setup.prompts] == list(example.prompts.values())
        and bool(setup.targets.all)
        and all(target.wants_the_same_as(setup.parse_target(_TARGET)) for target in setup.targets.all)
        and all(not run.settings and run.title in sizes for run in study.runs())
        and all(run.count == sizes[run.title] for run in complete)
        and (not complete or any(rater.name == example.rater for rater in study.raters()))
    )


def _new_study(backend: Backend, example: Example) -> Study:
    return ready_study(backend, _NAME, {prompt: prompt.index(" ") + 1 for prompt in example.prompts.values()})


def ready_study(backend: Backend, name: str, slots: Mapping[str, int]) -> Study:
    """A new study of gender under this name, with a number after it if it is taken.

    `slots` says where each prompt's person starts, so that no model need read them.
    """
    taken = set(map(name_key, backend.workspace.studies.names().values()))
    names = chain([name], (f"{name} {number}" for number in count(2)))
    study = Study(backend, backend.workspace.studies.create(next(n for n in names if name_key(n) not in taken)).id)
    study.setup.set_target(_TARGET)
    study.setup.add_prompts(list(slots))
    for prompt in study.setup.prompts:
        prompt.override(Reading(slot=slots[prompt.text]))
    return study
