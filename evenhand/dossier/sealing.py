"""Complete a folder of evidence with its results, documents and manifest, and verify one that claims to be complete.

Each step names the digests of all that it was made from: the results those of the evidence, the documents that of the
evidence and results together, and the manifest those of everything. So no file can change unless all after it do.
"""

import html
import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from pydantic import computed_field

from evenhand.core.errors import BadInput, plain_cause
from evenhand.core.manifest import MANIFEST, Digests, differences, digests_in_folder, manifest_of, sha256
from evenhand.core.record import Record
from evenhand.dossier import labels
from evenhand.dossier.card import model_cards
from evenhand.dossier.chapters import chapters_of
from evenhand.dossier.evidence import FORMAT, RUN_FILE, STUDY_FILE, Evidence, run_folder
from evenhand.dossier.release import release_digest
from evenhand.dossier.report import REPORT_FILE, pictured, report_page
from evenhand.dossier.results import RESULTS_FILE, Results, assess, disagreements

_DOCUMENT = re.compile(rf"{re.escape(REPORT_FILE)}|model-card(-run-\d+)?\.md")
_ATTACHMENT = re.compile(r"samples/\d+\.jpg|repeat/(repeat\.sh|[\w-]+\.jsonl?)")
_RUN_FILES = (RUN_FILE, labels.IMAGES, labels.PEOPLE, labels.BY_MACHINE, labels.BY_RATERS, labels.LEFT_OUT)
_EXCERPT = 60  # characters on either side of where two texts part


class Verification(Record):
    """What `verify` found.

    Attributes:
        digest: That of the manifest, which is the one to sign or publish.
        evidence_digest: That of everything but the report and the model cards, which both print it.
        files: How many files there are besides the manifest.
        problems: A sentence for each thing that differs.
        note: What may explain them, if another release wrote the dossier.
    """

    digest: str | None
    evidence_digest: str
    files: int
    problems: list[str]
    note: str = ""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.passed


def seal(folder: Path, save_samples: Callable[[Sequence[int]], None] = lambda ids: None) -> str:
    """Add what follows from a folder's evidence, and return the manifest's digest.

    `save_samples` writes small copies of the images and people with these ids, which the report is to show.
    """
    evidence = Evidence.read(folder)
    assessed = assess(evidence)
    save_samples(pictured(evidence, assessed))
    digests = _inputs(digests_in_folder(folder))
    results = Results(assessments=assessed, computed_from=dict(sorted(digests.items())))

    def add(name: str, text: str) -> None:
        (folder / name).write_bytes(content := text.encode())
        digests[name] = sha256(content)

    add(RESULTS_FILE, results.model_dump_json(indent=1, round_trip=True) + "\n")
    for name, text in _documents(evidence, results, _evidence_digest(digests)).items():
        add(name, text)
    (folder / MANIFEST).write_bytes(manifest := manifest_of(digests))
    return sha256(manifest)


def verify(folder: str | Path, digest: str | None = None) -> Verification:
    """Check a dossier's files against its manifest, and its figures, verdicts and sentences against its labels.

    It needs no workspace and no model, and writes nothing. It shows that the dossier is whole and consistent, and not
    that its labels are true. Raises BadInput if the folder is no dossier.

    Args:
        folder: One that `Study.dossier` wrote.
        digest: The one that was signed or published: the manifest's, or the evidence's that the report prints.

    Example:
        >>> found = verify("dossier")
        >>> found.passed, found.digest, found.problems
    """
    folder, published = _checked_folder(Path(folder).expanduser()), _checked_digest(digest)
    found, file = digests_in_folder(folder), folder / MANIFEST
    manifest = file.read_bytes() if file.is_file() and not file.is_symlink() else None
    problems, note = [f"{MANIFEST} is missing."] if manifest is None else differences(manifest, found), ""
    if not problems:
        try:
            note = _other_release(folder)
            problems += _inconsistencies(folder, found)
        except Exception as error:  # edited evidence can break any assumption of the analysis, and must then fail
            cause = plain_cause(error) or f"{type(error).__name__}: {error}"
            problems.append(f"The evidence cannot be read or analysed. {cause}")
    own = None if manifest is None else sha256(manifest), _evidence_digest(found)
    note = note if problems else ""
    if published and published not in own:
        problems.insert(0, f"This is not the dossier that has the digest {published}.")
    return Verification(digest=own[0], evidence_digest=own[1], files=len(found), problems=problems, note=note)


def _checked_folder(folder: Path) -> Path:
    if not folder.is_dir():
        advice = " Unpack it, and name its folder." if folder.suffix.lower() == ".zip" else ""
        raise BadInput(f"{folder} is not a folder.{advice}")
    if not any((folder / name).exists() for name in (MANIFEST, STUDY_FILE, RESULTS_FILE)):
        inside = next(folder.glob(f"*/{MANIFEST}"), None)
        raise BadInput(f"{folder} is not a dossier." + (f" Did you mean {inside.parent}?" if inside else ""))
    return folder


def _checked_digest(digest: str | None) -> str | None:
    if digest is None:
        return None
    if not re.fullmatch(r"[0-9a-f]{64}", plain := "".join(digest.lower().split()).removeprefix("sha256:")):
        raise BadInput("A digest has 64 characters, each a digit or a letter from a to f. Copy it again.")
    return plain


def _other_release(folder: Path) -> str:
    """Says so if another release wrote the dossier. That is read as plain JSON, which any format has."""
    stated = json.loads((folder / STUDY_FILE).read_bytes())
    if (stated["format"], stated["release"]) == (FORMAT, release_digest()):
        return ""
    version = stated["versions"].get("evenhand", "from source")
    return (
        f"The files match the manifest. They say that Evenhand {version}, with the code {stated['release']}, wrote "
        f"them, and this one has the code {release_digest()}. Releases may word or compute things differently, so "
        "verify it with that one."
    )


def _inputs(found: Digests) -> dict[str, str]:
    return {name: digest for name, digest in found.items() if name != RESULTS_FILE and not _DOCUMENT.fullmatch(name)}


def _evidence_digest(found: Digests) -> str:
    return sha256(manifest_of({name: digest for name, digest in found.items() if not _DOCUMENT.fullmatch(name)}))


def _documents(evidence: Evidence, results: Results, digest: str) -> dict[str, str]:
    chapters = chapters_of(evidence, results.assessments)
    return {REPORT_FILE: report_page(evidence, chapters, digest), **model_cards(evidence, chapters, digest)}


def _inconsistencies(folder: Path, found: Digests) -> Iterator[str]:
    """Where the files contradict each other, although the manifest lists them all."""
    stated, inputs = Results.model_validate_json((folder / RESULTS_FILE).read_bytes()), _inputs(found)
    for name in sorted(inputs.keys() | stated.computed_from.keys()):
        if (now := inputs.get(name)) != (then := stated.computed_from.get(name)):
            how = "changed" if now and then else "added" if now else "removed"
            yield f"{name} was {how} after the results were computed."
    evidence = Evidence.read(folder)
    yield from _unaccounted_files(evidence, inputs)
    yield from disagreements(stated.assessments, assess(evidence))
    # The stated figures are the ones to word, since this machine's might be rounded the other way.
    documents = _documents(evidence, stated, _evidence_digest(found))
    for name in sorted(documents.keys() | filter(_DOCUMENT.fullmatch, found)):
        if name not in found or name not in documents:
            yield f"{name} is {'no part of this dossier' if name in found else 'missing'}."
        elif sha256(documents[name].encode()) != found[name]:
            yield _first_difference(name, (folder / name).read_bytes().decode(errors="replace"), documents[name])


def _unaccounted_files(evidence: Evidence, inputs: Digests) -> Iterator[str]:
    """Images that are not those which were labelled, and files that no dossier has."""
    copies = {row.file: row.file_sha256 for rows in evidence.images.values() for row in rows if row.file}
    yield from (f"{name} is not the image that was labelled." for name in copies if inputs.get(name) != copies[name])
    tables = {f"{run_folder(number)}/{name}" for number in evidence.runs for name in _RUN_FILES}
    for name in sorted(inputs.keys() - {STUDY_FILE, *tables, *copies}):
        if not _ATTACHMENT.fullmatch(name):
            yield f"{name} is no part of this dossier."


def _first_difference(name: str, text: str, expected: str) -> str:
    pairs = enumerate(zip_longest(text.split("\n"), expected.split("\n"), fillvalue=""), 1)
    number, lines = next(((number, pair) for number, pair in pairs if pair[0] != pair[1]), (0, ("", "")))
    words = [" ".join(html.unescape(re.sub(r"<[^>]*>", " ", line)).split()) for line in lines]
    shown = list(lines) if words[0] == words[1] else words
    parting = next((place for place, (one, other) in enumerate(zip_longest(*shown)) if one != other), 0)
    start = max(0, parting - _EXCERPT)
    said, due = (line[start : start + 2 * _EXCERPT].strip() for line in shown)
    where = f" Line {number} has “{said}” in place of “{due}”." if said != due else ""
    return f"{name} is not what the evidence gives.{where}"
