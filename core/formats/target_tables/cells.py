"""What one cell of a statistical table says: a number, a flag in place of one, or a name."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

_FOOTNOTE = r"(?:\s*(?:[(\[](?:\d{1,2}(?:,\s?\d{1,2})*|[a-z])[)\]]|[*†‡¹²³⁰⁴-⁹]+|\s\d/))+"
_NUMBER = re.compile(
    rf"(?P<before>%)?\s*(?P<digits>[-+]?[.,]?\d[\d.,'’\s]*?(?:[eE][-+]?\d+)?)\s*(?P<after>%)?(?:{_FOOTNOTE})?"
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:(?:,\d\d)*[.,]\d{3})+")  # India writes 1,23,456
_DECIMAL_COMMA = re.compile(r"(?:\d+,(?:\d{1,2}|\d{4,})|0,\d+)\s*%?|\d+,\d+\s*%")
_DASH = re.compile(r"[-‐-―−]+")
_FLAG = re.compile(rf"\(?(?:[dfnsx]|fn|n/?a|n\.a\.?|nan|null|none|#n/a|[.…:]+)\)?|{_FOOTNOTE}", re.IGNORECASE)
_TRACE = re.compile(r"\(?z\)?|<\s*(?:0?[.,]\d+|1)\s*%?", re.IGNORECASE)
_AS_ASCII = str.maketrans("−．，％", "-.,%")


@lru_cache(maxsize=65_536)
def number(cell: str, decimal_comma: bool = False) -> float | None:
    """`decimal_comma` settles only what the cell cannot: whether 1,234 and 1.234 are thousands."""
    match = _NUMBER.fullmatch(cell.lstrip("'").translate(_AS_ASCII))
    if not match:
        return None
    digits = re.sub(r"(?<=\d)['’\s](?=\d{3})", "", match["digits"])
    if "," in digits and "." in digits:
        digits = digits.replace(min(",", ".", key=digits.index), "")
    elif _THOUSANDS.fullmatch(digits) and "%" not in cell:
        digits = digits.replace("." if decimal_comma else ",", "")
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        return None


def whole_number(cell: str) -> float | None:
    """A count of people, in which either mark before three digits separates thousands."""
    return number(cell, decimal_comma="." in cell)


def has_decimal_commas(cells: Collection[str]) -> bool:
    """Whether a comma marks decimals here. So it does if dots only ever stand between the thousands of counts."""
    dotted = [cell for cell in cells if "." in cell and number(cell, True) is not None]
    has_counts = any(re.fullmatch(r"\d{3,}|\d+(?:\.\d{3}){2,}", cell) and cell != "100" for cell in cells)
    dots_are_thousands = has_counts and bool(dotted) and all(map(_THOUSANDS.fullmatch, dotted))
    return dots_are_thousands or any(_DECIMAL_COMMA.fullmatch(cell) for cell in cells)


def is_dash(cell: str) -> bool:
    return bool(_DASH.fullmatch(cell))


def is_withheld(cell: str) -> bool:
    return not cell or is_dash(cell) or bool(_FLAG.fullmatch(cell))


def is_trace(cell: str) -> bool:
    """The Census Bureau's Z: more than zero, but too little to show."""
    return bool(_TRACE.fullmatch(cell))


def is_figure(cell: str) -> bool:
    return number(cell) is not None or is_trace(cell) or is_dash(cell)


def is_year(cell: str) -> bool:
    return bool(re.fullmatch(r"(?:19|20)\d\d", cell))


def is_text(cell: str) -> bool:
    return any(character.isalpha() for character in cell) and not is_figure(cell)


def clean_name(cell: str) -> str:
    """A name without its line breaks, indentation, dot leaders and footnote marks."""
    name = " ".join(unicodedata.normalize("NFC", cell).replace("\u200b", "").replace("\ufeff", "").split())
    name = re.sub(r"^[.… ]+|\s*(?:…|\. ?\.)[.… ]*$", "", name)
    return re.sub(rf"(?<=\S){_FOOTNOTE}$", "", name).rstrip(": ")
