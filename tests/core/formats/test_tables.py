import csv
import io
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.formats.tables import read_records
from evenhand.core.formats.text import decode

COLUMNS = ["file_name", "prompt"]
EXPECTED = [{"file_name": "007", "prompt": "A nurse, smiling"}, {"file_name": "b.png", "prompt": "NA"}]


def saved(folder: Path, content: str | bytes, name: str = "table.csv") -> Path:
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize(
    "content",
    [
        'file_name,prompt\n007,"A nurse, smiling"\nb.png,NA',
        '\ufeffFile Name,PROMPT\r\n007,"A nurse, smiling"\r\n\r\n,\r\nb.png,NA\r\n',
        "file_name;prompt\r007;A nurse, smiling\rb.png;NA\r",
        "prompt\tnote\tfilename\nA nurse, smiling\t\t007\nNA\tx;y\tb.png\n",
        "sep=|\nfile_name|prompt\n007|A nurse, smiling\nb.png|NA\n",
        "```csv\nfile_name;prompt\n007;A nurse, smiling\nb.png;NA\n```\n",
        'My images, March\n\nfile_name,prompt,\n007,"A nurse, smiling",\nb.png,NA,,\n',
        'file_name, prompt\n007, "A nurse, smiling"\nfile_name, prompt\nb.png , NA\n',
        '{"file_name": "007", "prompt": "A nurse, smiling"}\n\n{"Prompt": "NA", "File Name": "b.png", "seed": 1}\n',
    ],
)
def test_ways_of_saving_give_the_same_records(tmp_path: Path, content: str) -> None:
    assert [values for _, values in read_records(saved(tmp_path, content), COLUMNS)] == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("prompt", ["café", "A chef’s “crème brûlée” – 4k", "ß", "Señor"])
def test_what_excel_and_notepad_save_is_read(tmp_path: Path, encoding: str, prompt: str) -> None:
    path = saved(tmp_path, f"file_name,prompt\na,{prompt}\n".encode(encoding))
    assert read_records(path, COLUMNS)[0][1]["prompt"] == prompt


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="\ufeff"), max_size=30))
def test_utf_8_is_never_taken_for_another_encoding(text: str) -> None:
    assert decode(Path("a.txt"), text.encode()) == text


def test_lines_are_counted_as_in_an_editor(tmp_path: Path) -> None:
    path = saved(tmp_path, 'sep=,\nfile_name,prompt\na,"one\r\ntwo"\n\nb\n')
    assert read_records(path, COLUMNS, optional=["rater"]) == [
        (3, {"file_name": "a", "prompt": "one\ntwo", "rater": ""}),
        (6, {"file_name": "b", "prompt": "", "rater": ""}),
    ]


def test_a_workbook_is_read_as_it_is_shown(tmp_path: Path) -> None:
    book = openpyxl.Workbook()
    book.worksheets[0].append(["About these images"])
    sheet = book.create_sheet("Images")
    for row in (["Title"], [], ["File name", "Prompt"], [7, "A nurse, smiling", "a remark"], ["b.png", "NA"]):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "table.xlsx")
    assert read_records(tmp_path / "table.xlsx", COLUMNS) == list(zip([4, 5], EXPECTED, strict=True))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file_name,prompt,Prompt\na,b,c\n", "line 1: 2 columns are named 'prompt'"),
        ("file_name,prompt\na,b\nc,A nurse, smiling\n", "line 3: the row has more cells"),
        ('file_name,prompt\na,"open\nb,c\n', "line 2: a value opens a quote"),
        ('file_name,prompt\na,"open\nb,"c"\n', "line 2: a value opens a quote"),
        ("file_name,notes\na,b\n", "no column named 'prompt'. Line 1 has: file_name, notes"),
        (bytes(range(256)), "not text"),
        ('{"file_name": "a", "prompt": "b"}\n{"file_name"\n', "line 2: not valid JSON"),
        ('{"file_name": "a", "prompt": "b", "prompt": "c"}\n', "line 1: a key is given twice"),
        (b"PK\x03\x04broken", "damaged"),
        (b"\xd0\xcf\x11\xe0", "old or password-protected"),
        ("\n", "is empty"),
    ],
)
def test_what_cannot_be_read_surely_is_explained(tmp_path: Path, content: str | bytes, message: str) -> None:
    with pytest.raises(BadInput, match=message):
        read_records(saved(tmp_path, content), COLUMNS)


def test_a_missing_file_is_bad_input(tmp_path: Path) -> None:
    with pytest.raises(BadInput, match="No such file"):
        read_records(tmp_path / "absent.csv", COLUMNS)


def test_the_size_limit_also_holds_once_unpacked(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    openpyxl.Workbook().save(path := tmp_path / "table.xlsx")
    monkeypatch.setattr(limits, "TABLE_BYTES", path.stat().st_size)
    with pytest.raises(BadInput, match="once unpacked"):
        read_records(path, COLUMNS)
    monkeypatch.setattr(limits, "TABLE_BYTES", 10)
    with pytest.raises(BadInput, match="Too many bytes"):
        read_records(path, COLUMNS)


VALUES = st.text('ab0é ,;|\t"\n', min_size=1).map(str.strip).filter(bool)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(rows=st.lists(st.tuples(VALUES, VALUES), max_size=5), separator=st.sampled_from(",;\t|"))
def test_whatever_csv_writes_comes_back(
    tmp_path_factory: pytest.TempPathFactory, rows: list[tuple[str, str]], separator: str
) -> None:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([COLUMNS, *rows])
    records = read_records(saved(tmp_path_factory.getbasetemp(), text.getvalue()), COLUMNS)
    assert [tuple(values.values()) for _, values in records] == rows
