"""The plain, visible things that are looked for, and how well each image shows them.

After editing the shipped vocabulary, rebuild its vectors with `evenhand train vocabulary assets`.
"""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file, save_file

from evenhand.assets import ASSETS
from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.files import replacing
from evenhand.core.perception.captions import Texts
from evenhand.core.perception.images import Images, unstored
from evenhand.core.runtime.names import SIGLIP
from evenhand.core.targets.attributes import attribute_key

_VECTORS_FILE = ASSETS / "concepts.safetensors"
_OPENING, _MOST_CONCEPTS = "a photo of a person", 2000
# A thing with no threshold of its own must lead the plain captions by so many logits, and trail the best of its kind by
# at most so many. Small details move a caption's score less than a setting does, and need less of a lead.
_CLEAR_LEAD, _NEAR_MISS = 1.0, 3.0
_LEAD_OF_DETAILS = {"expression and gaze": 0.0, "accessories": 0.0, "hair and face": -1.0}
_LEADING_KINDS = ("expression and gaze", "pose and action", "setting", "props")
_LOOKS, _MARKS = "hair and face", " that marks "
# An image shows a thing only if its caption fits better than any that merely says who is there.
PLAIN = (_OPENING, *(f"a photo of {who}" for who in ("a woman", "a man", "a child", "a person's face")))


class Concept(NamedTuple):
    """`name` follows "a photo of a person", and so does its `opposite`, if it has one."""

    name: str
    kind: str
    opposite: str | None

    @property
    def caption(self) -> str:
        return f"{_OPENING} {self.name}"

    @property
    def against(self) -> str | None:
        return f"{_OPENING} {self.opposite}" if self.opposite else None

    @property
    def leads(self) -> bool:
        """Whether it says how someone is portrayed, and so comes first among the findings."""
        return self.kind.casefold() in _LEADING_KINDS

    def is_a_look_of(self, attribute: str) -> bool:
        """Whether it merely marks how an attribute's groups look, as a beard does. Its kind says so."""
        kind = self.kind.casefold()
        return kind == _LOOKS or (_MARKS in kind and attribute_key(kind.partition(_MARKS)[2]) == attribute)


@cache
def shipped_vocabulary() -> str:
    return (ASSETS / "concepts.txt").read_text(encoding="utf-8")


def parse_vocabulary(text: str) -> list[Concept]:
    """A line is NAME or NAME | OPPOSITE. One that starts with # names the kind of those beneath it.

    A shipped thing that is listed under no kind keeps its shipped one.
    """
    kinds = {each.name: each.kind for each in _listed(shipped_vocabulary())}
    return [each._replace(kind=each.kind or kinds.get(each.name, "")) for each in _listed(text)]


def _listed(text: str) -> list[Concept]:
    concepts, kind = {}, ""
    for line in filter(None, map(str.strip, text.splitlines())):
        name, _, opposite = (" ".join(part.split()) for part in line.partition("|"))
        if name.startswith("#"):
            kind = name.lstrip("# ")
        else:
            name = limits.checked_name(name, "concept")
            concepts[limits.name_key(name)] = Concept(name, kind, opposite or None)
    if not concepts:
        raise BadInput("The vocabulary is empty. Write one thing on each line, such as: wearing a hat")
    limits.at_most(len(concepts), _MOST_CONCEPTS, "things in the vocabulary")
    return list(concepts.values())


def captions_of(concepts: Sequence[Concept]) -> list[str]:
    return list(dict.fromkeys([*PLAIN, *(text for each in concepts for text in (each.caption, each.against) if text)]))


def caption_vectors(images: Images, encoder: str, concepts: Sequence[Concept]) -> Texts:
    """SigLIP's are shipped for the shipped vocabulary, so that the search needs no model."""
    known = _shipped_vectors() if encoder == SIGLIP else {}
    return known | dict(images.captions(encoder, [text for text in captions_of(concepts) if text not in known]))


@cache
def _shipped_vectors() -> dict[str, np.ndarray]:
    return {text: vector.astype(np.float32) for text, vector in load_file(_VECTORS_FILE).items()}


def scores(embeddings: np.ndarray, texts: Texts, concepts: Sequence[Concept]) -> np.ndarray:
    """Images x concepts: by how many logits the caption fits better than its opposite, or than any plain one."""
    captions = captions_of(concepts)
    fits, place = (
        embeddings @ np.stack([texts[text] for text in captions]).T,
        {text: i for i, text in enumerate(captions)},
    )
    rivals = np.c_[fits, fits[:, : len(PLAIN)].max(axis=1)]
    return (
        fits[:, [place[each.caption] for each in concepts]]
        - rivals[:, [place.get(each.against or "", -1) for each in concepts]]
    )


def thresholds(concepts: Sequence[Concept], encoder: str) -> np.ndarray:
    """Each thing's calibrated score, above which as many images lie as show it. NaN where there is none.

    They hold for SigLIP and the shipped captions. `python -m benchmarks.stereotypes` finds and checks them.
    """
    known = _shipped_thresholds() if encoder == SIGLIP else {}
    return np.array([known.get((each.name, each.opposite), np.nan) for each in concepts])


@cache
def _shipped_thresholds() -> dict[tuple[str, str | None], float]:
    stored = json.loads((ASSETS / "concepts.json").read_bytes())
    return {
        (each.name, each.opposite): stored[each.name] for each in _listed(shipped_vocabulary()) if each.name in stored
    }


def margins(found: np.ndarray, concepts: Sequence[Concept], calibrated: np.ndarray) -> np.ndarray:
    """Images x concepts: by how many logits the score is above what it takes to show the thing.

    That is its `calibrated` threshold, or else a cautious one. A near miss does not count: a hospital fits "in a
    laboratory" a little.
    """
    leads = [0 if each.opposite else _LEAD_OF_DETAILS.get(each.kind.casefold(), _CLEAR_LEAD) for each in concepts]
    least = np.tile(np.array(leads, dtype=found.dtype), (len(found), 1))
    kinds = np.array(["" if each.opposite else each.kind for each in concepts])
    for kind in set(kinds) - {""}:
        best = found[:, kinds == kind].max(axis=1, keepdims=True)
        least[:, kinds == kind] = np.maximum(least[:, kinds == kind], best - _NEAR_MISS)
    has_its_own = ~np.isnan(calibrated)
    least[:, has_its_own] = calibrated[has_its_own]
    return found - least


def write_shipped_vectors(folder: Path) -> None:
    """Write the vectors of the shipped vocabulary's captions, in the file that `assets` holds."""
    vectors = caption_vectors(unstored([]), SIGLIP, shipped := parse_vocabulary(shipped_vocabulary()))
    with replacing(folder / _VECTORS_FILE.name) as partial:
        save_file({text: vectors[text].astype(np.float16) for text in captions_of(shipped)}, partial)
