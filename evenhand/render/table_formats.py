"""Tables as CSV, LaTeX and Markdown. Whatever a cell holds stays text in each."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from evenhand.core.text import as_markdown
from evenhand.render.wording import Table

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # these three would be read as options of the row's end before them
        "]": "{]}",
        "*": "{*}",
        "×": r"$\times$",
        "–": "--",
    }
)
_SIGN_OF_A_FIGURE = re.compile(r"(?<![\w-])-(?=\d)")


def as_cell(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(header)
    writer.writerows(map(as_cell, row) for row in rows)
    return text.getvalue()


def latex_table(table: Table) -> str:
    """A float that needs the packages booktabs and tabularx, and is as wide as the text."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(_as_latex, cells)) + r" \\"

    caption = ". ".join(filter(None, [table.title, table.caption]))
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering\footnotesize",
            *([rf"\caption{{{_as_latex(caption)}}}"] if caption else []),
            rf"\begin{{tabularx}}{{\linewidth}}{{*{{{len(table.header)}}}{{>{{\raggedright\arraybackslash}}X}}}}",
            r"\toprule",
            line(table.header),
            r"\midrule",
            *map(line, table.rows),
            r"\bottomrule",
            r"\end{tabularx}",
            r"\end{table}",
        ]
    )


def _as_latex(text: str) -> str:
    return _SIGN_OF_A_FIGURE.sub("$-$", " ".join(text.split()).translate(_LATEX))


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    head, *body = ([as_markdown(cell) for cell in row] for row in (header, *rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))
