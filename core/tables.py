"""Turn a user's CSV, TSV, XLSX or JSON Lines file into rows of text."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from evenhand.core import limits
from evenhand.core.errors import BadInput

TITLE_ROWS = 100
BLANK = re.compile(r"\s*(?:```\w*\s*)?")  # what is copied from a chat comes in a code fence
_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'\s*?"?sep=(.)"?[,;\t ]*$', re.IGNORECASE | re.MULTILINE)
_WHOLE_LINE = re.compile(r' *"(?P<quoted>(?:[^"]|"")*+)"[,;\t ]*(?:\n|\Z)|(?P<bare>.+)\n?|\n')
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass
class Grid:
    """One way to read a file: a sheet, or its text split at one separator. `fault` is why it stopped early."""

    rows: list[Row] = field(default_factory=list)
    fault: BadInput | None = None
    separator: str = ""
    sheet: str = ""


def read_records(
    path: str | Path, required: Sequence[str], optional: Sequence[str] = ()
) -> list[tuple[int, dict[str, str]]]:
    """Each row's line number and values. An optional column that the file lacks is empty in every row."""
    path = Path(path)
    grid, start = _grid_with_header(path, required)
    if grid.fault:
        raise grid.fault
    header = grid.rows[start]
    places = {name: _place(path, header, name) for name in (*required, *optional)}
    width = max(place for place, cell in enumerate(header.cells) if cell) + 1
    records = []
    for row in grid.rows[start + 1 :]:
        check_width(path, grid, row, width)
        if row.cells != header.cells:
            values = {name: "" if place is None else cell_at(row, place) for name, place in places.items()}
            records.append((row.line, values))
    return records


def read_grids(path: Path) -> Iterator[Grid]:
    """Every plausible reading of the file, without its empty rows. The caller knows which header it wants."""
    data = _read_bytes(path)
    if data.startswith(_ZIP):
        yield from _sheets(path, data)
        return
    text = _decode(path, data)
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or text.lstrip().startswith('{"'):
        yield _collect(_json_rows(path, text), Grid())
        return
    separators = [separator for separator in _SEPARATORS if separator in text]
    if declared := _SEPARATOR_LINE.match(text):
        separators = [declared[1]]
        text = "\n" * declared[0].count("\n") + text[declared.end() :]
    yield _collect(_whole_lines(path, text), Grid())
    for separator in separators:
        yield _collect(_split_lines(path, text, separator), Grid(separator=separator))


def read_text(path: Path) -> str:
    return _decode(path, _read_bytes(path))


def with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def header_key(name: str) -> str:
    """'File Name', 'filename' and 'file_name' are one header."""
    return re.sub(r"[\W_]+", "", name.casefold())


def cell_at(row: Row, place: int) -> str:
    return row.cells[place] if place < len(row.cells) else ""


def check_width(path: Path, grid: Grid, row: Row, width: int) -> None:
    """In text, a surplus cell means that a value was split. In a sheet it is only a remark."""
    if grid.separator and any(row.cells[width:]):
        raise BadInput(
            f"{path.name}, line {row.line}: the row has more cells than the header, which has {width}. "
            f"Put double quotes around a value that contains {grid.separator!r}, or give the extra column a header."
        )


def _grid_with_header(path: Path, required: Sequence[str]) -> tuple[Grid, int]:
    grids = list(read_grids(path))
    found = [(grid, start) for grid in grids if (start := _header_start(grid, required)) is not None]
    if not found:
        raise _no_header(path, grids, required)
    if len(sheets := [grid.sheet for grid, _ in found if grid.sheet]) > 1:
        raise BadInput(f"{path.name} has these columns on several sheets: {', '.join(sheets)}. Keep or save just one.")
    # A header of one cell ties, and the first reading wins: whole lines, which keep their commas.
    return min(found, key=lambda pair: (pair[0].rows[pair[1]].line, -len(pair[0].rows[pair[1]].cells)))


def _header_start(grid: Grid, required: Sequence[str]) -> int | None:
    wanted = set(map(header_key, required))
    rows = enumerate(grid.rows[:TITLE_ROWS])
    return next((index for index, row in rows if wanted <= set(map(header_key, row.cells))), None)


def _no_header(path: Path, grids: list[Grid], required: Sequence[str]) -> BadInput:
    if grids and all(grid.fault for grid in grids):
        return grids[0].fault or BadInput()
    rows = [row for grid in grids for row in grid.rows[:TITLE_ROWS]]
    if not rows:
        return BadInput(f"{path.name} is empty.")
    wanted = set(map(header_key, required))
    nearest = max(rows, key=lambda row: (len(wanted & set(map(header_key, row.cells))), -row.line, len(row.cells)))
    missing = [name for name in required if header_key(name) not in map(header_key, nearest.cells)]
    return BadInput(
        f"{path.name} has no column named {' or '.join(map(repr, missing))}. Line {nearest.line} has: "
        f"{', '.join(filter(None, nearest.cells))[:200]}. The header must name: {', '.join(required)}."
    )


def _place(path: Path, header: Row, name: str) -> int | None:
    places = [place for place, cell in enumerate(header.cells) if header_key(cell) == header_key(name)]
    if len(places) > 1:
        raise BadInput(f"{path.name}, line {header.line}: {len(places)} columns are named '{name}'. Keep one of them.")
    return places[0] if places else None


def _read_bytes(path: Path) -> bytes:
    try:
        limits.at_most(path.stat().st_size, limits.TABLE_BYTES, f"bytes in {path.name}")
        data = path.read_bytes()
    except OSError as error:
        raise BadInput(f"Could not read {path}: {error.strerror}.") from error
    if data.startswith(_OLD_EXCEL):
        raise BadInput(f"{path.name} is an old or password-protected Office file. Save it as plain .xlsx or CSV UTF-8.")
    return data


def _decode(path: Path, data: bytes) -> str:
    advice = "Save it as UTF-8 (in Excel: 'CSV UTF-8' or .xlsx)."
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path.name}, line {line}: the file is not UTF-8 text. {advice}") from error
    if "\0" in text:
        raise BadInput(f"{path.name} contains NUL characters, so it is not UTF-8 text. {advice}")
    return with_plain_newlines(text)


def _collect(rows: Iterable[Row], grid: Grid) -> Grid:
    try:
        for line, cells in rows:
            cells = [with_plain_newlines(cell).strip() for cell in cells]
            if not BLANK.fullmatch("".join(cells)):
                grid.rows.append(Row(line, cells))
    except BadInput as error:
        grid.fault = error
    return grid


def _split_lines(path: Path, text: str, separator: str) -> Iterator[Row]:
    # Strict, because otherwise an unclosed quote swallows the rows after it without a word.
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != " ", strict=True)
    line = 1
    try:
        for cells in reader:
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise _bad_quote(path, line) from error


def _whole_lines(path: Path, text: str) -> Iterator[Row]:
    """A table of one column. Unlike csv, this keeps the quotes of a typed line such as '"Hope" on a poster'."""
    line = 1
    for match in _WHOLE_LINE.finditer(text):
        bare = (match["bare"] or "").strip()
        if bare.startswith('"') and bare.count('"') == 1:
            raise _bad_quote(path, line)
        if match["quoted"] is not None:
            yield Row(line, [match["quoted"].replace('""', '"')])
        elif bare.strip(_SEPARATORS + ' "'):
            yield Row(line, [bare])
        line += match[0].count("\n")


def _bad_quote(path: Path, line: int) -> BadInput:
    return BadInput(
        f"{path.name}, line {line}: a value opens a quote that is not closed at its end. "
        'Put quotes around the whole value, and write a quote inside it twice ("").'
    )


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    lines = enumerate(text.split("\n"), start=1)
    records = [(number, _json_record(path, number, line)) for number, line in lines if line.strip()]
    names = {header_key(name): name for _, record in records for name in record}
    yield Row(records[0][0] if records else 1, list(names.values()))
    for number, record in records:
        values = {header_key(name): value for name, value in record.items()}
        yield Row(number, [values.get(key, "") for key in names])


class _Pairs(tuple[tuple[str, Any], ...]):
    """A JSON object with its repeated keys, which a dict would hide."""


def _json_record(path: Path, number: int, line: str) -> dict[str, str]:
    where = f"{path.name}, line {number}"
    try:
        pairs = json.loads(line, parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=_Pairs)
    except (json.JSONDecodeError, RecursionError) as error:
        cause = getattr(error, "msg", "nested too deeply")
        raise BadInput(f"{where}: not valid JSON ({cause}). JSON Lines has one whole object on each line.") from error
    if not isinstance(pairs, _Pairs):
        raise BadInput(f'{where}: JSON Lines has one object on each line, such as {{"prompt": "A doctor"}}.')
    if len({header_key(name) for name, _ in pairs}) < len(pairs):
        raise BadInput(f"{where}: a key is given twice. Keep one of them.")
    record = {
        name: value if isinstance(value, str) else json.dumps(value) for name, value in pairs if value is not None
    }
    if re.search("[\ud800-\udfff]", "".join(record.values())):
        raise BadInput(f"{where}: a \\u escape is only half of a character. Remove it.")
    return record


def _sheets(path: Path, data: bytes) -> list[Grid]:
    import openpyxl  # takes longer to import than the rest of a command's start-up

    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
        limits.at_most(unpacked, limits.TABLE_BYTES, f"bytes in {path.name} once unpacked")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which are not read
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return [_collect(_sheet_rows(sheet), Grid(sheet=sheet.title)) for sheet in visible]
    except BadInput:
        raise
    except Exception as error:  # a damaged workbook raises anything from KeyError to zlib.error
        raise BadInput(f"{path.name} is damaged or is not an Excel workbook. Save it as .xlsx or CSV UTF-8.") from error


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs write a wrong size, which would cut rows off
    for line, cells in enumerate(sheet.iter_rows(), start=1):
        yield Row(line, [_shown(cell.value, cell.number_format or "") for cell in cells])


def _shown(value: object, number_format: str) -> str:
    """A cell as its user sees it, without the rounding."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value).replace("_x000D_", "\r")
    if "%" in re.sub(r'"[^"]*"|\\.', "", number_format):
        return f"{value * 100:.12g}%"
    text = f"{value:.15g}"
    return text.zfill(len(number_format)) if set(number_format) == {"0"} else text
