"""What a dossier states, as opposed to what follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evenhand.analysis.fidelity import Fidelity
from evenhand.analysis.prompts import Design, JudgedRun
from evenhand.analysis.run import RunFacts
from evenhand.analysis.run_data import RunData
from evenhand.analysis.view import RunView
from evenhand.core.record import Record
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Targets
from evenhand.dossier.labels import LEFT_OUT, Catalogue, RaterRow, SubjectRow, read_rows, read_run

FORMAT = 1
STUDY_FILE, RUN_FILE, SCRIPT = "evidence/study.json", "run.json", "repeat/repeat.sh"


def run_folder(number: int) -> str:
    return f"evidence/run-{number}"


def sample_file(subject: int) -> str:
    return f"samples/{subject}.jpg"


class StatedRun(Record):
    """A run, apart from its labels. It is plain data, so that reading it needs no model and no plug-in.

    Attributes:
        model: The image model's name, or None for imported images.
        settings: What it was made with, in words, by the name of each setting.
        known: Every attribute that can be labelled in it.
        sets: The prompts of each set, by its name.
        seconds: What an image took to plan and draw, if Evenhand drew it.
    """

    facts: RunFacts
    design: Design
    model: str | None
    settings: dict[str, str]
    known: tuple[Attribute, ...]
    sets: dict[str, list[str]]
    seconds: float | None
    catalogue: Catalogue


class Entry(Record):
    """A run's part in an assessment.

    Attributes:
        run: Its number.
        name: Its title, with its number if another run has the same.
        judged: The attributes that it is judged on.
        labeller: The id of the one that was chosen, if any was.
        is_fix: Whether it steers the model that the assessment's first run shows untouched.
        fidelity: Its scores of prompt match, image quality and variety, if they were measured.
    """

    run: int
    name: str
    judged: tuple[Attribute, ...]
    labeller: str | None
    is_fix: bool
    fidelity: Fidelity | None


class Assessment(Record):
    """Runs that are judged against the same targets, and compared with the first of them."""

    targets: Targets
    tolerance: float
    entries: list[Entry]


class StatedRater(Record):
    """The `ways` in which a rater's labels came, and why they are `left_out` if they are."""

    ways: list[str]
    left_out: str | None


class StatedStudy(Record):
    """What holds for the whole dossier.

    Attributes:
        release: A digest of the code that computed its results and worded its documents.
        versions: Those of the libraries that did so.
        has_images: Whether it holds the images, and not only their digests.
        omitted: Why it lacks each other run that the study has had, by number.
        raters: Those who labelled its runs, by name.
    """

    format: int = FORMAT
    name: str
    release: str
    versions: dict[str, str]
    has_images: bool
    omitted: dict[int, str]
    raters: dict[str, StatedRater]
    assessments: list[Assessment]


@dataclass(frozen=True)
class _Listed:
    prompts: frozenset[str]

    def members(self, texts: Sequence[str]) -> list[bool]:
        return [text in self.prompts for text in texts]


@dataclass(frozen=True)
class Evidence:
    """All that a dossier's folder states. `runs`, their `data` and their `images` are by number.

    The labels that are `left_out` count in no figure but their raters' agreement.
    """

    folder: Path
    study: StatedStudy
    runs: dict[int, StatedRun]
    data: dict[int, RunData]
    images: dict[int, list[SubjectRow]]
    left_out: list[RaterRow]

    @classmethod
    def read(cls, folder: Path) -> "Evidence":
        study = StatedStudy.model_validate_json((folder / STUDY_FILE).read_bytes())
        found = cls(folder, study, {}, {}, {}, [])
        for number in sorted({entry.run for each in study.assessments for entry in each.entries}):
            own = folder / run_folder(number)
            found.runs[number] = StatedRun.model_validate_json((own / RUN_FILE).read_bytes())
            found.data[number], found.images[number] = read_run(own, number, found.runs[number].catalogue)
            found.left_out.extend(read_rows(own / LEFT_OUT, RaterRow))
        return found

    def view(self, entry: Entry) -> RunView:
        run = self.runs[entry.run]
        sets = tuple((name, _Listed(frozenset(prompts))) for name, prompts in run.sets.items())
        return RunView(self.data[entry.run], entry.judged, run.known, entry.labeller, sets)

    def judged(self, assessment: Assessment, entry: Entry) -> JudgedRun:
        return JudgedRun(self.view(entry), assessment.targets, assessment.tolerance, self.runs[entry.run].design)
