"""How each prompt is read: by the reader, once, unless the user has overridden it."""

from collections.abc import Sequence

from evenhand.core.errors import BadInput, ModelUnavailable
from evenhand.core.limits import prompt_key
from evenhand.core.progress import Progress, Steps, chunks, finish
from evenhand.core.prompts.reader.handle import Reader, reader_fingerprint
from evenhand.core.prompts.reading import WORD_START, KnownReadings, Reading, Role
from evenhand.core.runtime.names import READER, Download, downloads_for
from evenhand.core.targets.attributes import attribute_key
from evenhand.storage.records import StudyRecord
from evenhand.storage.workspace import Workspace

_AT_ONCE = 256


def overrides_of(workspace: Workspace, study: StudyRecord | None) -> dict[str, Reading]:
    """By prompt: the workspace's overrides, and after them the study's."""
    shared = workspace.library.overrides()
    own = {prompt.text: prompt.override for prompt in (study and study.setup.prompts) or () if prompt.override}
    return {text: reading for text, reading in shared.items() if text not in own} | own


def known_readings(workspace: Workspace, texts: Sequence[str], study: StudyRecord | None) -> dict[str, Reading]:
    """Those that need no model: the study's overrides, else the workspace's, else what the reader said before."""
    cached = workspace.computed.of_texts(f"reading {reader_fingerprint()}", texts)
    known = {text: Reading.model_validate_json(saved) for text, saved in cached.items()}
    overrides = KnownReadings(overrides_of(workspace, study))
    return known | {text: reading for text in texts if (reading := overrides.of(text))}


def read(workspace: Workspace, prompts: Sequence[str], study: StudyRecord | None = None) -> Steps[dict[str, Reading]]:
    """Each different prompt's reading, in order. The reader's model is loaded only for prompts that are new."""
    texts = list(dict.fromkeys(prompts))
    known = known_readings(workspace, texts, study)
    unread = sorted((text for text in texts if text not in known), key=len)
    for done, chunk in chunks(unread, _AT_ONCE):
        yield Progress("Reading prompts", done, len(unread))
        new = dict(zip(chunk, Reader().read_prompts(chunk), strict=True))
        cached = {text: reading.model_dump_json().encode() for text, reading in new.items()}
        workspace.computed.save_for_texts(f"reading {reader_fingerprint()}", cached)
        known |= new
    return {text: known[text] for text in texts}


def read_if_possible(
    workspace: Workspace, prompts: Sequence[str], study: StudyRecord
) -> Steps[tuple[dict[str, Reading | None], str | None]]:
    """For images that nothing steers, which can be judged without the reader. Also returns a note if so."""
    try:
        return dict((yield from read(workspace, prompts, study))), None
    except ModelUnavailable as error:
        note = f"No new prompt was checked for reasons to leave it alone, so all are judged. {error}"
        return dict.fromkeys(prompts) | known_readings(workspace, prompts, study), note


def reader_downloads(workspace: Workspace, texts: Sequence[str], study: StudyRecord) -> list[Download]:
    """The reader's model, if it is not on this computer and some prompt has yet to be read."""
    needed = downloads_for(READER)
    return needed if needed and len(known_readings(workspace, texts, study)) < len(texts) else []


def checked_override(prompt: str, reading: Reading | None) -> Reading | None:
    """A user's reading as it is stored. Raises BadInput unless each person has a word of their own."""
    if not reading:
        return None
    others = reading.others if reading.has_a_slot else ()
    slots = [reading.slot, *(role.slot for role in others)] if reading.has_a_slot else []
    if not all(slot >= 0 and WORD_START.match(prompt, slot) for slot in slots):
        raise BadInput("Choose the word that the descriptor goes in front of.")
    if len(set(slots)) < len(slots):
        raise BadInput("Two people have the same word. Choose another for one of them.")
    changed = {
        "by_user": True,
        "stated": tuple(map(attribute_key, reading.stated)),
        "others": tuple(Role(slot=role.slot, stated=tuple(map(attribute_key, role.stated))) for role in others),
        "unrelated": reading.of_a_group,
    }
    return reading.model_copy(update=changed)


def override_everywhere(workspace: Workspace, prompt: str, reading: Reading | None) -> None:
    """Set a prompt's reading for every study that has no override of its own. None goes back to the model's."""
    workspace.library.set_override(prompt, checked_override(prompt, reading))
    for study_id in workspace.studies.names():
        reread(workspace, workspace.studies.get(study_id), prompt)


def reread(workspace: Workspace, study: StudyRecord, prompt: str) -> None:
    """Judge a prompt's images by its present reading. A steered run keeps the reading that it was planned with."""
    for run in filter(lambda run: not run.steered, workspace.runs.of_study(study.id)):
        for row in workspace.runs.prompts(run.id):
            if prompt_key(row.text) == prompt_key(prompt):
                reading = finish(read_if_possible(workspace, [row.text], study))[0][row.text]
                workspace.runs.set_reading(run.id, row.id, reading)
