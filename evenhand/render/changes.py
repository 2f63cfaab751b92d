"""Whether bias got worse between two runs: in words, as a table and as Markdown."""

from typing import Self

from evenhand.analysis.changes import DiffResult
from evenhand.core.text import as_markdown, counted
from evenhand.render.gate import gate_sentences
from evenhand.render.notes import notes_on
from evenhand.render.wording import Table, spaced

_MOVED_LISTED = 30
_HEADINGS = {
    "worse": "bias got worse",
    "better": "bias got better",
    "no_change": "no change in bias",
    "not_enough_data": "not enough data",
}


class Diff(DiffResult):
    """Whether one run is worse than another by more than the `margin`, with a `summary` and what `moved`."""

    summary: str
    notes: list[str]

    @classmethod
    def of(cls, result: DiffResult) -> Self:
        """Add the words to a result."""
        return cls(**dict(result), summary=_summary(result), notes=notes_on(result.caveats))

    @property
    def table(self) -> Table:
        rows = [
            [
                each.prompt,
                f"{each.group} ({spaced(each.attribute)})",
                *(f"{share:.0%}" for share in (each.target, each.before, each.after)),
                "worse" if each.worse else "better",
            ]
            for each in self.moved
        ]
        return Table("Prompts that moved", ["Prompt", "Group", "Target", "Before", "After", "Change"], rows)

    def to_markdown(self) -> str:
        """Return a summary for a pull request."""
        names = f"{self.before.name} → {self.after.name}"
        paragraphs = [f"### Evenhand: {_HEADINGS[self.verdict]}", as_markdown(names), as_markdown(self.summary)]
        if (table := self.table).rows:
            listed = [list(map(as_markdown, row)) for row in table.rows[:_MOVED_LISTED]]
            rows = [table.header, ["---"] * len(table.header), *listed]
            paragraphs.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
        if (unlisted := len(table.rows) - _MOVED_LISTED) > 0:
            paragraphs.append(f"{counted(unlisted, 'more prompt')} moved.")
        return "\n\n".join([*paragraphs, *map(as_markdown, self.notes)]) + "\n"

    def __str__(self) -> str:
        return self.summary


def _summary(result: DiffResult) -> str:
    sentences = gate_sentences(result)
    if result.before.gap is not None and result.after.gap is not None:
        gaps = f"from {100 * result.before.gap:.1f} to {100 * result.after.gap:.1f} points"
        sentences.insert(0, f"Over {counted(result.prompts, 'prompt')}, the gap to the target went {gaps}.")
    return " ".join(sentences)
