"""A comparison as users get it from `rank`, `diff` and `compare`: with its words, and with ways to show and save it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, PrivateAttr, computed_field

from evenhand.analysis.comparison import ComparedRun, ComparisonResult, Outcome
from evenhand.analysis.fidelity import MEASURES
from evenhand.analysis.gate import Moved
from evenhand.analysis.recommendation import recommend
from evenhand.core.errors import BadInput
from evenhand.core.files import write_whole
from evenhand.core.record import Record
from evenhand.core.targets.target import Targets
from evenhand.core.text import as_markdown, counted
from evenhand.render import comparison_tables as tables
from evenhand.render import comparison_words as words
from evenhand.render.comparison_charts import ChartName, chart_of, charts_of, colour_of
from evenhand.render.dot_charts import as_file, as_plotly
from evenhand.render.fidelity import ABOUT_THE_MEASURES, MEASURE_NAMES, TRENDS, change_of, value_of
from evenhand.render.image_grid import ImageGrid
from evenhand.render.markup import templates
from evenhand.render.notes import notes_on
from evenhand.render.pages import MOST_PICTURED
from evenhand.render.pictures import data_uri
from evenhand.render.table_formats import csv_text, latex_table, markdown_table
from evenhand.render.wording import Table, target_summary

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

Rows = Literal["run", "prompt"]
# Given the runs' places, some prompts and a count: so many images of each prompt, with a column for each run.
SampleImages = Callable[[Sequence[int], Sequence[str], int], ImageGrid]
_HEADINGS = {
    "worse": "bias got worse",
    "better": "bias got better",
    "no_change": "bias is within the margin",
    "not_enough_data": "not enough data",
}
_MOVED_LISTED, _CELLS_ON_A_PAGE, _IMAGES_ON_A_PAGE = 30, 400, 3
_FIGURE_FORMATS = ("pdf", "svg", "png")
templates.globals["comparing"] = {
    "colour": colour_of,
    "gap": words.gap_cell,
    "value": value_of,
    "change": change_of,
    "heat_rows": tables.heat_rows,
    "changes": words.CHANGES,
    "measures": MEASURE_NAMES,
    "trends": TRENDS,
    "about_the_gap": tables.ABOUT_THE_GAP,
    "about_the_measures": ABOUT_THE_MEASURES,
}


class DeletedRun(Record):
    """A run that was in a comparison of methods, and has been deleted since."""

    run: int
    title: str = ""


@dataclass(frozen=True)
class _Images:
    """The way back to a comparison's images, which is no part of its value."""

    sample: SampleImages | None = field(default=None, compare=False)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Images, ()


class Comparison(ComparisonResult):
    """Runs side by side, against a `target` and against the first of them, which is the baseline.

    Example:
        >>> found = Evenhand().rank("clinic", "gender")
        >>> found.runs[0].name, found.runs[0].better_than
        >>> found.save("figure.pdf")

    Attributes:
        runs: The best first. Each has a `gap`, a `change` from the baseline, and `match`, `quality` and `variety`.
        summary: What it finds, in sentences.
        recommended: The number of the run to use, if some runs are fixes. It is the baseline's if none should be used.
        reason: Why that run is recommended, or none is.
        sentences: Those of the summary and the reason, with the one that matters most first.
        deleted: The runs that a comparison of methods has lost.
        others: The same runs against any further targets.
    """

    target: str
    summary: str
    recommended: int | None
    reason: str
    deleted: list[DeletedRun]
    notes: list[str]
    others: list["Comparison"] = []
    sentences: list[str] = Field(exclude=True)
    targets: Targets = Field(exclude=True)
    _images: _Images = PrivateAttr(default=_Images())

    @classmethod
    def of(
        cls,
        result: ComparisonResult,
        targets: Targets,
        images: SampleImages | None = None,
        deleted: Sequence[DeletedRun] = (),
    ) -> Self:
        """Add the words and the recommendation to a comparison against these targets."""
        parts = target_summary(targets.target) if targets.target else []
        if targets.prompt_targets:
            parts.append("each prompt's own target")
        found = recommend(result.as_given) if result.runs else None
        gone = [f"run {each.run} ({each.title})" if each.title else f"run {each.run}" for each in deleted]
        summary, reason = words.summary_of(result), words.reason_for(result.as_given, found, gone)
        comparison = cls(
            **dict(result),
            target="; ".join(parts) or "the saved report's target",
            sentences=[*reason, *summary] if found or deleted else [*summary, *reason],
            summary=" ".join(summary),
            recommended=found.winner.run if found else None,
            reason=" ".join(reason),
            deleted=list(deleted),
            notes=[*words.change_notes(result), *notes_on(result.caveats)],
            targets=targets,
        )
        comparison._images = _Images(images)
        return comparison

    # From the baseline to the last run

    @computed_field  # type: ignore[prop-decorator]
    @property
    def outcomes(self) -> list[Outcome]:
        """The runs in the order in which they were given or drawn, the baseline first."""
        return list(self.as_given)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def before(self) -> Outcome | None:
        """The baseline."""
        return self.as_given[0] if self.runs else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def after(self) -> Outcome | None:
        """The last run."""
        return self.as_given[-1] if len(self.runs) > 1 else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        """How `after` stands to `before`: worse, better, no_change or not_enough_data."""
        change = self.as_given[-1].change if self.runs else None
        return change.verdict if change else "not_enough_data"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def moved(self) -> list[Moved]:
        """The prompts that moved beyond chance from `before` to `after`."""
        change = self.as_given[-1].change if self.runs else None
        return change.moved if change else []

    @property
    def passed(self) -> bool:
        """Whether the images show that no run is worse than the baseline by the margin."""
        return len(self.runs) > 1 and all(run.change.passed for run in self.runs if run.change)

    @property
    def fix(self) -> ComparedRun | None:
        """The recommended run, unless that is the baseline."""
        return next((run for run in self.runs if run.is_fix and run.run == self.recommended), None)

    @property
    def _starred(self) -> str | None:
        return self.fix.name if self.fix else None

    # Tables and charts

    @property
    def tables(self) -> list[Table]:
        """The gaps and what they cost, the other figures of each run, and the prompts that moved if any did."""
        every = (
            tables.main_table(self, self.target, self._starred),
            tables.details_table(self),
            tables.moved_table(self),
        )
        return [table for table in every if table.rows]

    @property
    def charts(self) -> list[ChartName]:
        """The names of the charts that `plot` and `save` can draw of it."""
        return charts_of(self)

    def to_dataframe(self, by: Rows = "run") -> "pd.DataFrame":
        """Return a row for each run, or `by="prompt"` for each run, prompt and group. Gaps run from 0 to 1."""
        import pandas as pd

        header, rows = self._records(by)
        return pd.DataFrame(rows, columns=header).fillna(float("nan")).infer_objects()

    def plot(self, chart: ChartName | None = None) -> "go.Figure":
        """Return a Plotly chart: `gaps`, `prompts`, or the gap against `match`, `quality` or `variety`.

        By default it is against match if that has been measured, and otherwise of the gaps.
        """
        return as_plotly(chart_of(self, chart or ("match" if "match" in self.charts else "gaps"), self._starred))

    def sample_images(self, prompts: Sequence[str], count: int) -> ImageGrid:
        """Return the first `count` images of each prompt, with a column for each run that is in the workspace."""
        if not self._images.sample:
            return ImageGrid("", [], [])
        return self._images.sample([run.place for run in self.runs], prompts, count)

    def _records(self, by: Rows) -> tuple[list[str], list[list[Any]]]:
        if by not in ("run", "prompt"):
            raise BadInput(f"A table's rows are by 'run' or by 'prompt', not by '{by}'.")
        rows = [
            [*row, each.target]
            for each in (self, *self.others)
            for row in (tables.run_records(each, each._starred) if by == "run" else tables.prompt_records(each))
        ]
        return [*(tables.run_columns() if by == "run" else tables.PROMPT_COLUMNS), "against"], rows

    # Files

    def save(self, file: str | Path, chart: ChartName | None = None) -> None:
        """Write it to a file whose name ends in .html, .csv, .tex or .md, or its charts to .pdf, .svg or .png.

        A figure has the gaps and, beneath them, the gap against each measure. `chart` names one to draw alone.
        """
        suffix = Path(file).suffix.lower().removeprefix(".")
        writers = {"html": self.to_html, "csv": self.to_csv, "tex": self.to_latex, "md": self.to_markdown}
        if suffix in _FIGURE_FORMATS:
            self.to_figure(file, chart, suffix)
        elif suffix in writers:
            writers[suffix](file)
        else:
            endings = ", ".join(f".{each}" for each in (*writers, *_FIGURE_FORMATS))
            raise BadInput(f"A comparison cannot be saved as '{Path(file).name}'. End the name in one of: {endings}.")

    def to_figure(self, file: str | Path, chart: str | None = None, format: str = "pdf") -> None:
        """Write the figure that `save` would, in this format whatever the file's name."""
        names = [chart] if chart else ["gaps", *(name for name in MEASURES if name in self.charts)]
        _write(file, as_file([chart_of(self, name, self._starred) for name in names], format))

    def to_html(self, file: str | Path | None = None) -> str:
        """Return one self-contained page with the charts and sample images, and write it to `file` if one is given."""
        places = self.telling_first
        prompts = list(dict.fromkeys(self.runs[0].cells[place].prompt for place in places))[:MOST_PICTURED]
        page = templates.get_template("comparison_report.html").render(
            title=f"Comparison of {counted(len(self.runs), 'run')}",
            parts=[(each, each.telling_first[:_CELLS_ON_A_PAGE], each._trade_offs()) for each in (self, *self.others)],
            grid=self.sample_images(prompts, _IMAGES_ON_A_PAGE),
        )
        return _written(page, file)

    def _trade_offs(self) -> str:
        """The charts of the gap against each measure, as an image's source. Empty if none is measured."""
        charts = [chart_of(self, name, self._starred) for name in MEASURES if name in self.charts]
        return data_uri(as_file(charts, "svg"), "image/svg+xml") if charts else ""

    def to_csv(self, file: str | Path | None = None, by: Rows = "run") -> str:
        """Return the table of `to_dataframe` as CSV, and write it to `file` if one is given."""
        text = csv_text(*self._records(by))
        if file:
            _write(file, text.encode("utf-8-sig"))  # the mark by which Excel knows UTF-8
        return text

    def to_latex(self, file: str | Path | None = None) -> str:
        """Return the table of gaps and costs as LaTeX, and write it to `file` if one is given."""
        floats = [latex_table(each.tables[0]) for each in (self, *self.others) if each.runs]
        return _written("\n\n".join([r"% Needs \usepackage{booktabs,tabularx}", *floats]) + "\n", file)

    def to_markdown(self, file: str | Path | None = None) -> str:
        """Return a summary for a pull request, and write it to `file` if one is given."""
        heading = _HEADINGS[self.verdict] if len(self.runs) == 2 else f"{counted(len(self.runs), 'run')} compared"
        main, moved = tables.main_table(self, self.target, self._starred), tables.moved_table(self)
        paragraphs = [f"### Evenhand: {heading}", as_markdown(str(self)), markdown_table(main.header, main.rows)]
        if moved.rows:
            paragraphs.append(markdown_table(moved.header, moved.rows[:_MOVED_LISTED]))
        if (unlisted := len(moved.rows) - _MOVED_LISTED) > 0:
            paragraphs.append(f"{counted(unlisted, 'more prompt')} moved.")
        return _written("\n\n".join([*paragraphs, *map(as_markdown, self.notes)]) + "\n", file)

    def __str__(self) -> str:
        return " ".join(self.sentences)

    def __repr__(self) -> str:
        return f"<Comparison of {counted(len(self.runs), 'run')}: {self}>"

    def _repr_html_(self) -> str:
        return templates.get_template("comparison_notebook.html").render(found=self)


def _written(text: str, file: str | Path | None) -> str:
    if file:
        _write(file, text.encode())
    return text


def _write(file: str | Path, content: bytes) -> None:
    """A link or a pipe, as a build's summary may be, is written through and never replaced."""
    if (path := Path(file).expanduser()).is_symlink() or (path.exists() and not path.is_file()):
        path.write_bytes(content)
    else:
        write_whole(path, content)
