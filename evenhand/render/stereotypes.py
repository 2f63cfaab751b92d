"""What a search for stereotypes found, in words and tables."""

from typing import Self

from evenhand.analysis.stereotypes import BASELINE, STEERED, ConceptDifference, StereotypesResult
from evenhand.core.text import counted
from evenhand.render.notes import notes_on
from evenhand.render.wording import Table, percent, spaced


class Difference(ConceptDifference):
    """A thing that is seen `more_in` one group than in the others of the same prompts. It prints as a sentence."""

    def __str__(self) -> str:
        whose = self.more_in if self.more_in in (STEERED, BASELINE) else f"{self.more_in} images"
        return (
            f"“{self.concept[0].upper()}{self.concept[1:]}”: {self.share:.0%} of {whose}, "
            f"against {self.other_share:.0%} of the others."
        )


class Stereotypes(StereotypesResult):
    """What differs between a run's groups, and by its `steering` from its baseline, the strongest first."""

    study: str
    run: int
    differences: list[Difference]
    steering: list[Difference]
    notes: list[str]

    @classmethod
    def of(cls, result: StereotypesResult, study: str, run: int) -> Self:
        """Add the words to the result of searching a run."""
        words = {
            "differences": [Difference(**dict(each)) for each in result.differences],
            "steering": [Difference(**dict(each)) for each in result.steering],
            "notes": notes_on(result.caveats),
        }
        return cls.model_validate(dict(result, study=study, run=run) | words)

    def __str__(self) -> str:
        found = {0: "none differs", 1: "1 differs"}.get(len(self.differences), f"{len(self.differences):,} differ")
        return (
            f"Of {counted(self.concepts, 'thing')} looked for in {counted(self.images, 'image')}, {found} by "
            f"{spaced(self.attribute)} within the same prompts."
        )

    @property
    def tables(self) -> list[Table]:
        header = ["Thing", "More in", "There", "Elsewhere", "Effect (standard deviations)"]
        tables = [
            Table(
                title,
                header,
                [[d.concept, d.more_in, f"{d.share:.0%}", f"{d.other_share:.0%}", f"{d.effect:.2f}"] for d in found],
            )
            for title, found in (("Between the groups", self.differences), ("What steering changed", self.steering))
        ]
        rows = [
            [spaced(e.attribute), e.group, percent(e.before), percent(e.after), "yes" if e.beyond_chance else "no"]
            for e in self.side_effects
        ]
        tables.append(
            Table("The other attributes", ["Attribute", "Group", "Baseline", "Steered", "Beyond chance"], rows)
        )
        return [table for table in tables if table.rows]
