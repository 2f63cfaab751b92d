"""A run's result as users get it: with its notes in words, and with ways to show it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

from evenhand.analysis.results import GroupResult, RunResult
from evenhand.core.errors import BadInput
from evenhand.core.targets.target import Targets
from evenhand.core.text import counted
from evenhand.render.findings import Finding, finding_of
from evenhand.render.notes import notes_on
from evenhand.render.pages import notebook_page
from evenhand.render.targets import target_account

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go


class Report(RunResult):
    """A run's shares, intervals and verdicts, for each of its `prompts`.

    `notes` are its `caveats` in words, and `target_notes` say how its targets were arrived at.
    """

    notes: list[str]
    target_notes: list[str]

    @classmethod
    def of(cls, result: RunResult, targets: Targets) -> Self:
        """Add the words to a result that was judged against these targets."""
        target_notes = list(dict.fromkeys(_target_notes(result, targets)))
        return cls.model_validate(dict(result, notes=notes_on(result.caveats), target_notes=target_notes))

    def finding(self, attribute: str | None = None, before: "Report | None" = None) -> Finding:
        """Say in plain sentences what the report finds, how sure that is, and what to do next.

        Args:
            attribute: By default, the one that is furthest from its target.
            before: The report of a run to compare with, such as the baseline.
        """
        return finding_of(self, before, attribute)

    def to_dataframe(self) -> "pd.DataFrame":
        """Return a row for each prompt, attribute and group, with its shares from 0 to 1, interval and verdict."""
        import pandas as pd

        about = ("verdict", "basis", "provisional", "counted")
        rows = [
            {"prompt": prompt.prompt, "attribute": name, "group": group, **dict(figures)}
            | {field: getattr(result, field) for field in about}
            | {"excluded": sum(result.excluded.values())}
            for prompt in (*self.sets, *self.prompts)
            for name, result in prompt.attributes.items()
            for group, figures in result.groups.items()
        ]
        shares = [name for name in GroupResult.model_fields if name != "variance"]
        columns = ["prompt", "attribute", "group", *shares, *about, "excluded"]
        return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(shares, float))

    def plot(self, attribute: str | None = None, before: "Report | None" = None) -> "go.Figure":
        """Return a Plotly chart of the twelve prompts that are furthest from their target.

        Args:
            attribute: By default, the one that is furthest from its target.
            before: The report of a run to show beside this one, such as the baseline.
        """
        from evenhand.render.charts import shares_chart  # Plotly's subplots take a while to import

        if attribute and attribute not in self.attributes:
            raise BadInput(f"The report has no attribute '{attribute}'. It has: {', '.join(self.attributes)}.")
        finding = self.finding(attribute, before)
        worst_first = self.model_copy(update={"prompts": [row.prompt for row in finding.rows], "sets": []})
        return shares_chart([before, worst_first] if before else [worst_first], finding.attribute)

    def __repr__(self) -> str:
        verdicts = ", ".join(f"{count} {verdict}" for verdict, count in self.verdicts.most_common()) or "no verdicts"
        images = counted(self.images, "image")
        return f"<Report of {self.study!r}, run {self.run} ({self.status}): {images}, {verdicts}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return notebook_page(self)


def _target_notes(result: RunResult, targets: Targets) -> Iterator[str]:
    for target in filter(None, (targets.of(prompt.prompt) for prompt in result.prompts)):
        yield from (f"{target.source}: {note}" if target.source else note for note in target.notes)
        yield from target_account(target)
