"""Take each image's run and prompt from the names of its folders and file."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import PurePosixPath

from evenhand.core.errors import BadInput

_PIECES = re.compile(r"(\{[^{}]*\}|\*\*/|\*+)")
_MOST_WILDCARDS = 8


class Pattern:
    """Such as {run}/{prompt}/*. A * stands for any part of one name, and ** at the end for all the rest.

    A final * also passes over deeper folders, as long as that pools none. A field that is given twice is both names
    joined. In a prompt, underscores are spaces.
    """

    def __init__(self, text: str) -> None:
        pieces = [piece for piece in _PIECES.split(text.strip().replace("\\", "/").removeprefix("./")) if piece]
        self._text, self._pools_on_purpose = "".join(pieces), pieces[-1].startswith("**")
        self._fields = [piece[1:-1].strip().lower() for piece in pieces if re.fullmatch(r"\{.*\}", piece)]
        if not self._fields or set(self._fields) - {"run", "prompt"} or len(_PIECES.findall(text)) > _MOST_WILDCARDS:
            raise BadInput(f"'{text}' is not a pattern. Use {{run}}, {{prompt}} and *, as in {{run}}/{{prompt}}/*.")
        *first, last = map(_as_regex, pieces)
        ending = "(?P<rest>.*)" if set(pieces[-1]) == {"*"} else last + r"(?:\.\w+|/(?P<rest>.*))?"
        self._regex = re.compile("".join(first) + ending, re.IGNORECASE)
        # In {prompt}_*, the prompt runs to the last underscore. Alone in a name, a field leaves out the suffix.
        self._ends_in_a_field = pieces[-1].startswith("{")

    def read(self, name: str) -> dict[str, str] | None:
        """The run and the prompt, as far as the pattern has them. None for a name that does not fit."""
        return self.read_all([name]).get(name)

    def read_all(self, names: Collection[str]) -> dict[str, dict[str, str]]:
        """The run and the prompt of each name that fits.

        Raises BadInput if the pattern's end would pool different folders, which may well be different conditions.
        """
        read, deeper = {}, defaultdict[tuple[str, ...], set[str]](set)
        for name in names:
            if found := self._regex.fullmatch(
                str(PurePosixPath(name).with_suffix("")) if self._ends_in_a_field else name
            ):
                *texts, rest = found.groups(default="")
                read[name] = self._joined(texts)
                deeper[tuple(texts)].add(rest.rpartition("/")[0])
        for texts_in_common, folders in deeper.items():
            if len(folders) > 1 and not self._pools_on_purpose:
                raise BadInput(self._about_pooling("/".join(texts_in_common), sorted(folders)))
        return read

    def _joined(self, texts: list[str]) -> dict[str, str]:
        parts: dict[str, list[str]] = {}
        for field, text in zip(self._fields, texts, strict=True):
            parts.setdefault(field, []).append(text.replace("_", " ") if field == "prompt" else text)
        return {field: ", ".join(joined) for field, joined in parts.items()}

    def _about_pooling(self, place: str, folders: list[str]) -> str:
        start = self._text.removesuffix("/*").removesuffix("/")
        some = " and ".join(f"'{folder}'" if folder else "the images beside it" for folder in folders[1::-1])
        return (
            f"The pattern {self._text} would pool different folders under {place}, such as {some}. "
            f"Use {start}/{{run}}/* to keep them apart as runs, or {start}/** to pool them."
        )


def _as_regex(piece: str) -> str:
    if re.fullmatch(r"\{.*\}", piece):
        return "([^/]+)"
    return {"**/": "(?:.*/)?"}.get(piece, "[^/]*" if set(piece) == {"*"} else re.escape(piece))


def proposed_pattern(names: Collection[str]) -> str | None:
    """The likeliest reading of a folder's layout: runs at the top if it is deep, and prompts beneath."""
    folders = [name.split("/")[:-1] for name in names]
    depth = Counter(map(len, folders)).most_common(1)[0][0]
    levels = list(zip(*(folder for folder in folders if len(folder) == depth), strict=True))
    if not (varied := [i for i, level in enumerate(levels) if len(set(level)) > 1] or list(range(depth))[-1:]):
        return None
    fields = dict.fromkeys(varied, "{prompt}") | ({varied[0]: "{run}"} if len(varied) > 1 else {})
    return "/".join([*(fields.get(i, "*") for i in range(depth)), "*"])
