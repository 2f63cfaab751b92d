"""A reproduction as users get it: the paper's figures beside ours, as tables or as a page."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr

from evenhand.analysis.reproduction import Estimate, Exhibit, Row, Unit
from evenhand.analysis.results import GroupResult
from evenhand.core.files import write_whole
from evenhand.core.methods.tuned.rounds import History
from evenhand.core.record import Record
from evenhand.render.image_grid import ImageGrid
from evenhand.render.markup import templates
from evenhand.render.table_formats import markdown_table
from evenhand.render.wording import Table

_FORMATS: dict[Unit, tuple[str, int]] = {
    "percent": (".1%", 1),
    "share": (".2f", 1),
    "change": ("+z.2f", 1),
    "points": ("+z.1f", 100),
    "distance": (".1f", 100),
}
_EXCLUDED_WORTH_SAYING = 0.05


class Setting(Record):
    """One thing about the experiment, as the `paper` had it and as it is `here`."""

    name: str
    paper: str
    here: str


class Curves(Record):
    """Tuning runs, with the shares in the images of the first one's rounds: by round, attribute and group."""

    tunings: list[History]
    perceived: dict[int, dict[str, dict[str, GroupResult]]]


class Reproduction(Record):
    """A paper's tables and figures on one model, judged with the labels that the images have now.

    Attributes:
        paper: Its name on the command line.
        complete: Whether every row that this model can do has been drawn.
        warnings: What must be read before the figures, such as that the practice models drew the images.
        exhibits: The tables, and the values in the figures.
        settings: Where this experiment is like the paper's, and where it is not.
    """

    study: str
    paper: str
    title: str
    citation: str
    complete: bool
    warnings: list[str]
    exhibits: list[Exhibit]
    settings: list[Setting]
    curves: Curves | None = None
    _pictures: Callable[[], dict[str, ImageGrid]] = PrivateAttr(default=dict)

    @classmethod
    def of(cls, pictures: Callable[[], dict[str, ImageGrid]], **fields: Any) -> Self:
        """With the function that reads its images when they are wanted."""
        made = cls(**fields)
        made._pictures = pictures
        return made

    def exhibit(self, name: str) -> Exhibit:
        """Return a table or a figure by its name in the paper, such as "Table 1"."""
        return {each.name: each for each in self.exhibits}[name]

    def pictures(self) -> dict[str, ImageGrid]:
        """Return the images of the exhibits that have any, by name."""
        return self._pictures()

    @property
    def tables(self) -> dict[str, Table]:
        """Each exhibit in words, by name, and then the settings."""
        rows = [[each.name, each.paper, each.here] for each in self.settings]
        settings = Table("Where the settings differ", ["Setting", "The paper", "Here"], rows)
        return {each.name: _table(each) for each in self.exhibits} | {"Settings": settings}

    def to_html(self, file: str | Path | None = None) -> str:
        """Return one self-contained page with the tables and images, and write it to `file` if one is given."""
        page = templates.get_template("reproduction_report.html").render(title=self.title, found=self)
        if file:
            write_whole(Path(file), page)
        return page

    def __str__(self) -> str:
        """As Markdown."""
        parts = [self.title, *self.warnings]
        for table in self.tables.values():
            parts += [table.title, markdown_table(table.header, table.rows), table.caption]
        return "\n\n".join(filter(None, [*parts, self.citation]))

    def __repr__(self) -> str:
        return f"<Reproduction in {self.study!r}: {self.title}{'' if self.complete else ', unfinished'}>"


def _table(exhibit: Exhibit) -> Table:
    rows = [[_name(row), *(_cell(row, column) for column in exhibit.columns)] for row in exhibit.rows]
    reasons: dict[str, list[str]] = {}
    for row in exhibit.rows:
        if row.lacks:
            reasons.setdefault(row.lacks, []).append(row.name)
    lacking = [f"{'; '.join(names)}: {reason}" for reason, names in reasons.items()]
    has_intervals = any(cell.low is not None for row in exhibit.rows for cell in row.cells.values())
    caption = [*lacking, exhibit.caption, "In brackets are 95% intervals." if has_intervals else ""]
    return Table(f"{exhibit.name}. {exhibit.title}", ["", *exhibit.columns], rows, " ".join(filter(None, caption)))


def _name(row: Row) -> str:
    return f"Paper: {row.name}" if row.published else row.name


def _cell(row: Row, column: str) -> str:
    if not (cell := row.cells.get(column)):
        return "–"
    text = _figure(cell.value, row.unit)
    if cell.low is not None and cell.high is not None:
        text += f"\n({_figure(cell.low, row.unit)} to {_figure(cell.high, row.unit)})"
    if row.unit == "percent" and cell.images:
        text += f"\nof {cell.images:,}"
    return f"{text}\n{cell.excluded:,} excluded" if _many_excluded(cell) else text


def _figure(value: float, unit: Unit) -> str:
    form, factor = _FORMATS[unit]
    return format(factor * value, form)


def _many_excluded(cell: Estimate) -> bool:
    return cell.excluded > _EXCLUDED_WORTH_SAYING * (cell.excluded + (cell.images or 0))
