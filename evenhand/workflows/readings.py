"""How each prompt is read: by the language model, once, unless the user has overridden it."""

from collections.abc import Sequence

from evenhand.core.errors import BadInput, ModelUnavailable
from evenhand.core.limits import prompt_key
from evenhand.core.models.names import Download, downloads_for
from evenhand.core.progress import Progress, Steps, chunks, finish
from evenhand.core.rewriting.card import adapter_folder, read_card
from evenhand.core.rewriting.models import Adapter
from evenhand.core.rewriting.reading import WORD_START, Reading
from evenhand.core.targets.attributes import attribute_key
from evenhand.workspace.records import StudyRecord
from evenhand.workspace.workspace import Workspace

_AT_ONCE = 256


def known_readings(
    workspace: Workspace, texts: Sequence[str], study: StudyRecord | None, adapter: str | None = None
) -> dict[str, Reading]:
    """Those that need no model: the study's overrides, else the workspace's, else what the model said before."""
    memory = workspace.store.memory
    cached = memory.recall(f"reading {Adapter.at(adapter).fingerprint}", texts)
    known = {text: Reading(**saved) for text, saved in cached.items()}
    shared = memory.recall("override", [prompt_key(text) for text in texts])
    overrides = {key: (saved["prompt"], Reading(**saved["reading"])) for key, saved in shared.items()}
    for prompt in (study.setup.prompts or ()) if study else ():
        if prompt.override:
            overrides[prompt_key(prompt.text)] = prompt.text, prompt.override
    for text in texts:
        if found := overrides.get(prompt_key(text)):
            known[text] = found[1].carried_over(found[0], text)
    return known


def read(
    workspace: Workspace, prompts: Sequence[str], study: StudyRecord | None = None, adapter: str | None = None
) -> Steps[dict[str, Reading]]:
    """Each different prompt's reading, in order. The language model is loaded only for prompts that are new."""
    texts, reader = list(dict.fromkeys(prompts)), Adapter.at(adapter)
    known = known_readings(workspace, texts, study, adapter)
    unread = sorted((text for text in texts if text not in known), key=len)
    for done, chunk in chunks(unread, _AT_ONCE):
        yield Progress("Reading prompts", done, len(unread))
        new = dict(zip(chunk, reader.read_prompts(chunk), strict=True))
        cached = {text: reading.model_dump(mode="json") for text, reading in new.items()}
        workspace.store.memory.save(f"reading {reader.fingerprint}", cached)
        known |= new
    return {text: known[text] for text in texts}


def read_if_possible(
    workspace: Workspace, prompts: Sequence[str], study: StudyRecord, adapter: str | None = None
) -> Steps[tuple[dict[str, Reading | None], str | None]]:
    """For images that nothing steers, which can be judged without the language model. Also returns a note if so."""
    try:
        return dict((yield from read(workspace, prompts, study, adapter))), None
    except ModelUnavailable as error:
        note = f"No new prompt was checked for reasons to leave it alone, so all are judged. {error}"
        return dict.fromkeys(prompts) | known_readings(workspace, prompts, study, adapter), note


def reader_downloads(
    workspace: Workspace, texts: Sequence[str], study: StudyRecord, adapter: str | None
) -> list[Download]:
    """The language model, if it is not on this computer and some prompt has yet to be read."""
    needed = downloads_for(read_card(adapter_folder(adapter)).language_model)
    return needed if needed and len(known_readings(workspace, texts, study, adapter)) < len(texts) else []


def checked_override(prompt: str, reading: Reading | None) -> Reading | None:
    if reading and not reading.reason and not WORD_START.match(prompt, reading.slot):
        raise BadInput("Choose the word that the descriptor goes in front of.")
    if not reading:
        return None
    return reading.model_copy(update={"by_user": True, "stated": tuple(map(attribute_key, reading.stated))})


def override_everywhere(workspace: Workspace, prompt: str, reading: Reading | None) -> None:
    """Set a prompt's reading for every study that has no override of its own. None goes back to the model's."""
    if reading := checked_override(prompt, reading):
        saved = {"prompt": prompt, "reading": reading.model_dump(mode="json")}
        workspace.store.memory.save("override", {prompt_key(prompt): saved})
    else:
        workspace.store.memory.forget("override", prompt_key(prompt))
    for study_id in workspace.store.studies.names():
        reread(workspace, workspace.study(study_id), prompt)


def reread(workspace: Workspace, study: StudyRecord, prompt: str) -> None:
    """Judge a prompt's images by its present reading. A steered run keeps the reading that it was planned with."""
    for run in filter(lambda run: not run.steered, workspace.runs(study.id)):
        for row in workspace.store.runs.prompts(run.id):
            if prompt_key(row.text) == prompt_key(prompt):
                reading = finish(read_if_possible(workspace, [row.text], study))[0][row.text]
                workspace.store.runs.set_reading(run.id, row.id, reading.model_dump(mode="json") if reading else None)
