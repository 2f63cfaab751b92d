"""Turn a CSV, TSV, XLSX or JSON Lines file into rows of text cells, before any header is looked for."""

import csv
import io
import json
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.formats.text import BLANK, decode, header_key, read_bytes, with_plain_newlines

_ZIP = b"PK\x03\x04"
_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'\s*?"?sep=(.)"?[,;\t ]*$', re.IGNORECASE | re.MULTILINE)
_WHOLE_LINE = re.compile(r' *(?P<quoted>"(?:[^"]|"")*+")[,;\t ]*(?:\n|\Z)|(?P<bare>.+)\n?|\n')


class Row(NamedTuple):
    """`line` is as an editor counts them. `cells` ends with the last one that is not empty."""

    line: int
    cells: list[str]

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""


class Sheet:
    """One way to read a file: a workbook's sheet, or its text split at one separator.

    `rows` are those that are not empty, and `fault` is why reading stopped early.
    """

    def __init__(
        self,
        rows: Iterable[tuple[int, Iterable[str]]] = (),
        fault: BadInput | None = None,
        separator: str = "",
        name: str = "",
    ) -> None:
        trimmed = (Row(line, _trimmed(cells)) for line, cells in rows)
        self.rows = [row for row in trimmed if not BLANK.fullmatch("".join(row.cells))]
        self.fault, self.separator, self.name = fault, separator, name


def _trimmed(cells: Iterable[str]) -> list[str]:
    kept = [with_plain_newlines(cell).strip() for cell in cells]
    while kept and not kept[-1]:
        kept.pop()
    return kept


def read_sheets(path: Path) -> list[Sheet]:
    """Every plausible reading of the file. The caller knows which header it wants, and so which reading is right.

    The separator is not guessed from the shape of the text: under a title with commas, dialect detectors split
    'Women;60,6' at the comma, which gives a wrong share and no error.
    """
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
    csv.field_size_limit(limits.TABLE_BYTES)
    # Unless it is strict, the reader lets a stray quote swallow the rows after it.
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != " ", strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error:
        return Sheet(rows, _bad_quote(path, line), separator)
    return Sheet(rows, separator=separator)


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
    return Sheet(((line, [value]) for line, value in values.items()), fault)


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
    by_key = [{header_key(name): value for name, value in record.items()} for record in records]
    rows = ([record.get(key, "") for key in header] for record in by_key)
    return Sheet([(min(lines, default=1), header.values()), *zip(lines, rows, strict=True)])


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
    """The visible sheets."""
    import openpyxl  # here, so that a program which reads no workbook starts sooner

    try:
        unpacked = sum(member.file_size for member in ZipFile(io.BytesIO(data)).infolist())
        limits.at_most(unpacked, limits.TABLE_BYTES, f"bytes in {path.name} once unpacked")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            sheets = openpyxl.load_workbook(
                io.BytesIO(data), read_only=True, data_only=True, keep_links=False
            ).worksheets
            return [Sheet(_as_shown(sheet), name=sheet.title) for sheet in sheets if sheet.sheet_state == "visible"]
    except BadInput:
        raise
    except Exception as error:  # a damaged workbook raises anything from KeyError to zlib.error
        raise BadInput(f"{path.name} is damaged or is not an Excel workbook. Save it as .xlsx or CSV UTF-8.") from error


def _as_shown(sheet: Any) -> Iterable[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # some programs write a wrong size, which would cut rows off
    rows = [[_shown(cell.value, cell.number_format or "") for cell in cells] for cells in sheet.iter_rows()]
    return enumerate(rows, start=1)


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
