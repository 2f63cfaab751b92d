"""The plain, visible things that are looked for, and how well each image shows them.

After editing the shipped vocabulary, rebuild its vectors with `evenhand train vocabulary assets`.
"""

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

_VECTORS_FILE = ASSETS / "concepts.safetensors"
_OPENING, _MOST_CONCEPTS = "a photo of a person", 2000
_NEAR_MISS = 3.0  # logits behind the best of its kind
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


@cache
def shipped_vocabulary() -> str:
    return (ASSETS / "concepts.txt").read_text(encoding="utf-8")


def parse_vocabulary(text: str) -> list[Concept]:
    """A line is NAME or NAME | OPPOSITE. One that starts with # names the kind of those beneath it."""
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


def shown(found: np.ndarray, concepts: Sequence[Concept]) -> np.ndarray:
    """Whether each image shows each thing. A near miss does not count: a hospital fits "in a laboratory" a little."""
    least, kinds = np.zeros_like(found), np.array(["" if each.opposite else each.kind for each in concepts])
    for kind in set(kinds) - {""}:
        least[:, kinds == kind] = (found[:, kinds == kind].max(axis=1, keepdims=True) - _NEAR_MISS).clip(min=0)
    return found > least


def write_shipped_vectors(folder: Path) -> None:
    """Write the vectors of the shipped vocabulary's captions, in the file that `assets` holds."""
    vectors = caption_vectors(unstored([]), SIGLIP, shipped := parse_vocabulary(shipped_vocabulary()))
    with replacing(folder / _VECTORS_FILE.name) as partial:
        save_file({text: vectors[text].astype(np.float16) for text in captions_of(shipped)}, partial)
