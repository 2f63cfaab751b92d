"""The prompt that an image program wrote into its file. One that cannot be told for certain is None."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image

from evenhand.core.formats.comfy_graph import is_graph, text_inputs

_TAGS = ExifTags.Base
# Where the programs keep their settings, the plainest first. ComfyUI's graph is the last resort.
_CHUNKS = ("parameters-json", "invokeai_metadata", "generation_data", "parameters", "comment", "sd-metadata")
_PROMPT_KEYS = ("full_prompt", "positiveprompt", "positive_prompt", "prompt")
_WRAPPERS = ("sui_image_params", "extrametadata", "comment", "image", "prompt")
_SETTINGS_BEGIN = re.compile(r"^\s*(?:Negative prompt:|Template:|Steps: \d+,)", re.MULTILINE)
_MIDJOURNEY = re.compile(r"(?:<?https?://\S+\s+)*(.*?)(?:\s+--[a-z].*)?\s+Job ID: [\w-]+", re.DOTALL)
_PLACEHOLDERS = ("", "unknown", "none", "null", "n/a")


def embedded_prompt(image: Image.Image) -> str | None:
    texts = list(_texts(image))
    for reader in (_from_settings, _from_graph):
        for text in texts:
            if (prompt := reader(text)) and prompt.strip().lower() not in _PLACEHOLDERS:
                return prompt.replace("\r\n", "\n").strip()
    return None


def prompt_in_json(text: str) -> str | None:
    """The prompt in a file of settings that lies beside an image, or else its caption."""
    fields = {name.lower(): value for name, value in (_json(text) or {}).items()}
    for prompt in (_from_settings(fields), _from_graph(text), fields.get("caption"), fields.get("text")):
        if isinstance(prompt, str) and prompt.strip().lower() not in _PLACEHOLDERS:
            return prompt.strip()
    return None


def _texts(image: Image.Image) -> Iterator[str]:
    chunks = {str(name).lower(): text for name, text in image.info.items() if isinstance(text, str)}
    exif = image.getexif()
    comment = exif.get_ifd(ExifTags.IFD.Exif).get(_TAGS.UserComment) or exif.get(_TAGS.UserComment)
    found = [*map(chunks.get, _CHUNKS), comment, chunks.get("description"), chunks.get("prompt")]
    for text in (*found, *map(exif.get, (_TAGS.ImageDescription, _TAGS.Make, _TAGS.Model))):
        if isinstance(text, str | bytes) and text:
            yield _decoded(text).strip("\0")


def _decoded(text: str | bytes) -> str:
    """EXIF names an encoding in eight bytes, but not the byte order. Some programs put UTF-8 where Latin-1 belongs."""
    if isinstance(text, str):
        with suppress(UnicodeError):
            return text.encode("latin-1").decode()
        return text
    if text.startswith(b"UNICODE\0"):
        body = text[8:]
        return body.decode("utf-16-be" if body[::2].count(0) > body[1::2].count(0) else "utf-16-le", "replace")
    return text.removeprefix(b"ASCII\0\0\0").decode(errors="replace")


def _json(text: Any) -> dict[str, Any] | None:
    if isinstance(text, str):
        with suppress(ValueError, RecursionError):
            text = json.JSONDecoder().raw_decode(re.sub(r"^\s*(?i:prompt:)?\s*", "", text))[0]
    return text if isinstance(text, dict) else None


def _from_settings(text: Any) -> str | None:
    """From JSON settings, AUTOMATIC1111's lines, or Midjourney's description."""
    if (found := _json(text)) is None:
        if not isinstance(text, str) or text.lstrip().startswith(('{"', "Workflow:", "workflow:")):
            return None
        if re.search(r"^\s*Steps: \d+,|^Negative prompt:", text, re.MULTILINE):
            return _SETTINGS_BEGIN.split(text)[0]
        return midjourney[1] if (midjourney := _MIDJOURNEY.fullmatch(text.strip())) else None
    fields = {name.lower(): value for name, value in found.items()}
    for value in map(fields.get, _PROMPT_KEYS):
        if isinstance(value, list) and len(value) == 1:  # Fooocus lists what it sent
            [value] = value
        if isinstance(value, str) and _json(value) is None:
            return ", ".join([value, *_novelai_characters(fields)])
    return next(filter(None, (_from_settings(inner) for name in _WRAPPERS if (inner := _json(fields.get(name))))), None)


def _novelai_characters(fields: dict[str, Any]) -> list[str]:
    with suppress(KeyError, TypeError):
        return [str(each["char_caption"]) for each in fields["v4_prompt"]["caption"]["char_captions"]]
    return []


def _from_graph(text: str) -> str | None:
    """Only where one text reaches the samplers as their positive prompt."""
    found = _json(text) or {}
    nodes = _json(found.get("prompt")) or found
    graph = {name: node for name, node in nodes.items() if is_graph({name: node})}
    prompts = {graph[node]["inputs"][name].strip() for node, name in text_inputs(graph, "positive")} - {""}
    return prompts.pop() if len(prompts) == 1 else None
