import csv
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.formats.prompt_files import parse_prompts, read_prompts

PROMPTS = ["A nurse, smiling; 4k", '"Hope" on a poster', "A chef", "A chef"]


def read(folder: Path, name: str, text: str) -> list[str]:
    (folder / name).write_bytes(text.encode())
    return read_prompts(folder / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", '\ufeffA nurse, smiling; 4k\r\n\r\n"Hope" on a poster\r\n  A chef \r\nA chef'),
        ("a.txt", 'Prompt\nA nurse, smiling; 4k\n"Hope" on a poster\nA chef\nA chef\n'),
        ("a.csv", 'Prompt\nA nurse, smiling; 4k\n"Hope" on a poster\n,,\nA chef\nA chef\n'),
        ("a.CSV", 'sep=;\nMy list\n"prompt"\n"A nurse, smiling; 4k"\n"""Hope"" on a poster"\n""\nA chef\nA chef\n'),
        ("a.csv", 'id;Prompt\n1;"A nurse, smiling; 4k"\n2;"""Hope"" on a poster"\n3;\n4;A chef\n5;A chef\n'),
        ("a.tsv", 'prompt\tn\nA nurse, smiling; 4k\t1\n"""Hope"" on a poster"\t2\nA chef\t3\nA chef\t4\n'),
        (
            "a.jsonl",
            '{"prompt": "A nurse, smiling; 4k"}\n{"prompt": "\\"Hope\\" on a poster"}\n{"prompt": null}\n'
            '{"prompt": "A chef"}\n{"prompt": "A chef"}\n',
        ),
    ],
)
def test_every_format_gives_the_same_prompts(tmp_path: Path, name: str, text: str) -> None:
    assert read(tmp_path, name, text) == PROMPTS


def test_a_workbook(tmp_path: Path) -> None:
    book = openpyxl.Workbook()
    for prompt in ["Prompt", *PROMPTS]:
        book.worksheets[0].append([prompt])
    book.save(tmp_path / "a.xlsx")
    assert read_prompts(tmp_path / "a.xlsx") == PROMPTS


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("text", ['prompt\n"A chef,\nsmiling"\n', 'prompt,n\n"A chef,\nsmiling",1\n'])
def test_a_quoted_line_break(tmp_path: Path, text: str, newline: str) -> None:
    assert read(tmp_path, "a.csv", text.replace("\n", newline)) == ["A chef,\nsmiling"]


def test_pasted_text_keeps_quotes_and_splits_only_at_line_ends() -> None:
    assert parse_prompts('"A chef"\r\n\n a\u2028b \r') == ['"A chef"', "a\u2028b"]


def test_text_copied_from_a_chat() -> None:
    assert parse_prompts("```text\nA\xa0chef\n```") == ["A chef"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", " \n", "has no prompts"),
        ("a.csv", "prompt\n", "has no prompts"),
        ("a.csv", "A chef\nA nurse\n", "no column named 'prompt'"),
        ("a.csv", 'prompt\n"A chef\nA nurse\n', "line 2: a value opens a quote"),
        ("a.txt", "A chef\n\n" + "x" * (limits.PROMPT_CHARACTERS + 1), "line 3: Too many characters"),
    ],
    ids=["blank", "only a header", "no header", "open quote", "too long"],
)
def test_messages(tmp_path: Path, name: str, text: str, message: str) -> None:
    with pytest.raises(BadInput, match=message):
        read(tmp_path, name, text)


def test_too_many_prompts(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(limits, "PROMPTS_PER_FILE", 2)
    with pytest.raises(BadInput, match="Too many prompts"):
        parse_prompts("a\nb\nc")


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.text('ab ,;"\n').map(lambda text: f"{text}a".strip()), min_size=1, max_size=5))
def test_one_column_written_by_csv_comes_back(tmp_path_factory: pytest.TempPathFactory, prompts: list[str]) -> None:
    path = tmp_path_factory.getbasetemp() / "prompts.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([prompt] for prompt in ["prompt", *prompts])
    assert read_prompts(path) == prompts
