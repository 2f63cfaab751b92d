"""Turn a CSV, TSV, XLSX or JSON Lines file into frames of text cells, before any header is looked for."""

import io
import json
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.formats.text import BLANK, decode, header_key, read_bytes, with_plain_newlines

_ZIP = b"PK\x03\x04"
_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'\s*?"?sep=(.)"?[,;\t ]*$', re.IGNORECASE | re.MULTILINE)
_QUOTED = r'"(?:[^"]|"")*+"'
_WHOLE_LINE = re.compile(rf" *(?P<quoted>{_QUOTED})[,;\t ]*(?:\n|\Z)|(?P<bare>.+)\n?|\n")


@dataclass
class Sheet:
    """One way to read a file: a workbook's sheet, or its text split at one separator.

    `cells` is indexed by line, as an editor counts them, and has no empty rows. `fault` is why reading stopped early.
    """

    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    fault: BadInput | None = None
    separator: str = ""
    name: str = ""

    def __post_init__(self) -> None:
        cells = self.cells.fillna("").astype(object).map(lambda cell: with_plain_newlines(cell).strip())
        self.cells = cells.loc[[not BLANK.fullmatch("".join(row)) for row in cells.to_numpy()]]


def read_sheets(path: Path) -> list[Sheet]:
    """Every plausible reading of the file. The caller knows which header it wants."""
    data = read_bytes(path)
    if data.startswith(_ZIP):
        return _workbook(path, data)
    text = decode(path, data)
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or text.lstrip().startswith('{"'):
        return [_json_lines(path, text)]
    separators = [separator for separator in _SEPARATORS if separator in text]
    if declared := _SEPARATOR_LINE.match(text):
        separators = [declared[1]]
        text = "\n" * declared[0].count("\n") + text[declared.end() :]
    return [_one_column(path, text), *(_delimited(path, text, separator) for separator in separators)]


def _delimited(path: Path, text: str, separator: str) -> Sheet:
    # pandas lets a stray quote swallow the rows after it, so it is given only the rows before one.
    between = re.escape(separator)
    value = rf'(?: *{_QUOTED}|(?! *")[^{between}\n]*+)'
    sound = re.compile(rf"(?:{value}(?:{between}{value})*+(?:\n|\Z))*+").match(text)
    assert sound
    fault = _bad_quote(path, sound[0].count("\n") + 1) if sound.end() < len(text) else None
    if not sound[0].strip():
        return Sheet(fault=fault, separator=separator)
    unquoted = re.sub(rf"(?<![^{between}\n]) *{_QUOTED}", "", sound[0])
    width = max(line.count(separator) for line in unquoted.split("\n")) + 1
    cells = pd.read_csv(
        io.StringIO(sound[0]),
        sep=separator,
        names=range(width),
        index_col=False,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=separator != " ",
    )
    heights = pd.Series([1 + "".join(row).count("\n") for row in cells.to_numpy()])
    return Sheet(cells.set_axis(heights.cumsum() - heights + 1), fault, separator)


def _one_column(path: Path, text: str) -> Sheet:
    """Unlike a CSV reader, this keeps the commas and quotes of a typed line such as '"Hope" on a poster'."""
    values, line, fault = {}, 1, None
    for match in _WHOLE_LINE.finditer(text):
        bare = (match["bare"] or "").strip()
        if bare.startswith('"') and bare.count('"') == 1:
            fault = _bad_quote(path, line)
            break
        if match["quoted"]:
            values[line] = match["quoted"][1:-1].replace('""', '"')
        elif bare.strip(_SEPARATORS + ' "'):
            values[line] = bare
        line += match[0].count("\n")
    return Sheet(pd.Series(values, dtype=object).to_frame(), fault)


def _bad_quote(path: Path, line: int) -> BadInput:
    return BadInput(
        f"{path.name}, line {line}: a value opens a quote that is not closed at its end. "
        'Put quotes around the whole value, and write a quote inside it twice ("").'
    )


def _json_lines(path: Path, text: str) -> Sheet:
    """The keys make the header. Numbers stay as they were written."""
    lines = {number: line for number, line in enumerate(_as_lines(text).split("\n"), start=1) if line.strip()}
    records = [_json_record(f"{path.name}, line {number}", line) for number, line in lines.items()]
    header = {header_key(name): name for record in records for name in record}
    rows = [{header_key(name): value for name, value in record.items()} for record in records]
    cells = pd.DataFrame([header, *rows], [min(lines, default=1), *lines], dtype=object)
    return Sheet(cells.set_axis(range(len(header)), axis=1))


def _as_lines(text: str) -> str:
    """A JSON list as JSON Lines, also one that lies alone under a key. A bare text in it is a prompt."""
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return text
    if isinstance(found, dict) and len(found) == 1:
        [found] = found.values()
    if not isinstance(found, list):
        return text
    return "\n".join(json.dumps({"prompt": entry} if isinstance(entry, str) else entry) for entry in found)


def _json_record(where: str, line: str) -> dict[str, str]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len({header_key(name) for name, _ in pairs}) < len(pairs):
            raise BadInput(f"{where}: a key is given twice. Keep one of them.")
        return dict(pairs)

    try:
        found = json.loads(line, parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=without_repeats)
    except (json.JSONDecodeError, RecursionError) as error:
        cause = getattr(error, "msg", "nested too deeply")
        raise BadInput(f"{where}: not valid JSON ({cause}). JSON Lines has one whole object on each line.") from error
    if not isinstance(found, dict):
        raise BadInput(f'{where}: JSON Lines has one object on each line, such as {{"prompt": "A doctor"}}.')
    record = {name: v if isinstance(v, str) else json.dumps(v) for name, v in found.items() if v is not None}
    if re.search("[\ud800-\udfff]", "".join(record.values())):
        raise BadInput(f"{where}: a \\u escape is only half of a character. Remove it.")
    return record


def _workbook(path: Path, data: bytes) -> list[Sheet]:
    """The visible sheets. Their cells are taken from pandas's engine, since only it has the number formats."""
    try:
        unpacked = sum(member.file_size for member in ZipFile(io.BytesIO(data)).infolist())
        limits.at_most(unpacked, limits.TABLE_BYTES, f"bytes in {path.name} once unpacked")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            sheets = pd.ExcelFile(io.BytesIO(data), engine="openpyxl").book.worksheets
            return [Sheet(_as_shown(sheet), name=sheet.title) for sheet in sheets if sheet.sheet_state == "visible"]
    except BadInput:
        raise
    except Exception as error:  # a damaged workbook raises anything from KeyError to zlib.error
        raise BadInput(f"{path.name} is damaged or is not an Excel workbook. Save it as .xlsx or CSV UTF-8.") from error


def _as_shown(sheet: Any) -> pd.DataFrame:
    sheet.reset_dimensions()  # some programs write a wrong size, which would cut rows off
    rows = [[_shown(cell.value, cell.number_format or "") for cell in cells] for cells in sheet.iter_rows()]
    return pd.DataFrame(rows, range(1, len(rows) + 1), dtype=object)


def _shown(value: object, number_format: str) -> str:
    """A cell as its user sees it, without the rounding."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value).replace("_x000D_", "\r")
    if "%" in re.sub(r'"[^"]*"|\\.', "", number_format):
        return f"{value * 100:.12g}%"
    text = f"{value:.15g}"
    return text.zfill(len(number_format)) if set(number_format) == {"0"} else text


def too_wide(path: Path, line: int, width: int, separator: str) -> BadInput:
    """In text, a surplus cell means that a value was split. In a workbook it is only a remark."""
    return BadInput(
        f"{path.name}, line {line}: the row has more cells than the header, which has {width}. "
        f"Put double quotes around a value that contains {separator!r}, or give the extra column a header."
    )
