"""What a search for stereotypes found, in words and tables."""

from typing import Self

from evenhand.analysis.stereotypes import BASELINE, STEERED, ConceptDifference, StereotypesResult
from evenhand.core.text import counted
from evenhand.render.notes import notes_on
from evenhand.render.wording import Table, percent, spaced

_NOT_COUNTED = "A percentage is given only where the encoder's count is calibrated."


class Difference(ConceptDifference):
    """A thing that is seen `more_in` one group than in the others of the same prompts. It prints as a sentence."""

    def __str__(self) -> str:
        thing = f"“{self.concept[0].upper()}{self.concept[1:]}”"
        if self.more_in in (STEERED, BASELINE):
            whose, others = f"images of {self.more_in}", f"of {BASELINE if self.more_in == STEERED else STEERED}"
            rest = f"those {others}"
        else:
            whose, others, rest = f"{self.more_in} images", "others", "the others"
        if self.share is None:
            return f"{thing} was seen more often in {whose} than in {rest}."
        return (
            f"{thing} was seen in about {self.share:.0%} of {self.images:,} {whose}, against {self.other_share:.0%} of "
            f"{self.other_images:,} {others}."
        )


class Stereotypes(StereotypesResult):
    """What differs between a run's groups, and by its `steering` from its baseline.

    Expression, pose, setting and props come first. What merely marks a group's `looks` is set apart.
    """

    study: str
    run: int
    differences: list[Difference]
    looks: list[Difference]
    steering: list[Difference]
    notes: list[str]

    @classmethod
    def of(cls, result: StereotypesResult, study: str, run: int) -> Self:
        """Add the words to the result of searching a run."""
        words = {
            "differences": [Difference(**dict(each)) for each in result.differences],
            "looks": [Difference(**dict(each)) for each in result.looks],
            "steering": [Difference(**dict(each)) for each in result.steering],
            "notes": notes_on(result.caveats),
        }
        return cls.model_validate(dict(result, study=study, run=run) | words)

    def __str__(self) -> str:
        found = {0: "none differs", 1: "1 differs"}.get(len(self.differences), f"{len(self.differences):,} differ")
        but = ", apart from how the groups look" if self.looks else ""
        return (
            f"Of {counted(self.concepts, 'thing')} looked for in {counted(self.images, 'image')}, {found} by "
            f"{spaced(self.attribute)} within the same prompts{but}."
        )

    @property
    def looks_in_words(self) -> str:
        """The `looks` by group, in a sentence for each."""
        groups = dict.fromkeys(each.more_in for each in self.looks)
        things = {group: ", ".join(each.concept for each in self.looks if each.more_in == group) for group in groups}
        return " ".join(f"More in {group} images: {text}." for group, text in things.items())

    @property
    def tables(self) -> list[Table]:
        header = ["Thing", "More in", "There", "Elsewhere", "Effect (standard deviations)"]
        lists = {
            "Between the groups": self.differences,
            "What steering changed": self.steering,
            "What merely marks a group's looks": self.looks,
        }
        tables = [
            Table(
                title,
                header,
                [[d.concept, d.more_in, _rough(d.share), _rough(d.other_share), f"{d.effect:.2f}"] for d in found],
                caption=_NOT_COUNTED if any(d.share is None for d in found) else "",
            )
            for title, found in lists.items()
        ]
        rows = [
            [spaced(e.attribute), e.group, percent(e.before), percent(e.after), "yes" if e.beyond_chance else "no"]
            for e in self.side_effects
        ]
        tables.append(
            Table(
                "What steering did to the other attributes",
                ["Attribute", "Group", "Baseline", "Steered", "Beyond chance"],
                rows,
            )
        )
        return [table for table in tables if table.rows]


def _rough(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"
