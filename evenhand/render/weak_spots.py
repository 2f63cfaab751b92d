"""A search for weak spots in words."""

from evenhand.analysis.weak_spots import WeakSpot
from evenhand.core.record import Record
from evenhand.core.text import counted


class WeakSpots(Record):
    """What a search found near a run's prompts.

    Attributes:
        run: The number of the run whose fix, or lack of one, was tried.
        confirmation: The number of the run that holds the fresh images.
        phrases: How many phrases were tried.
        searched: On how many images, which were not kept.
        suspects: Those that looked worst, each with what the fresh images showed.
    """

    run: int
    confirmation: int
    phrases: int
    searched: int
    suspects: list[WeakSpot]

    @property
    def found(self) -> list[WeakSpot]:
        """The suspects that the fresh images confirmed."""
        return [spot for spot in self.suspects if spot.confirmed]

    @property
    def prompts(self) -> list[str]:
        """The prompts that have those phrases, to add to the study before fitting again."""
        return [prompt for spot in self.found for prompt in spot.prompts]

    @property
    def lines(self) -> list[str]:
        """All of it in sentences."""
        search = f"a search of {counted(self.phrases, 'phrase')} on {counted(self.searched, 'image')}"
        if not self.found:
            return [f"No weak spot was confirmed by {search}. It may have missed some, and it tried no other words."]
        spots = counted(len(self.found), "weak spot")
        opening = f"Fresh images, in run {self.confirmation}, confirmed {spots} from {search}."
        return [opening, *map(sentence, self.found)]

    @property
    def warning(self) -> str:
        """What the searched run's report and recipe say of it. Empty if nothing was found."""
        found = " ".join(map(sentence, self.found))
        return found and f"A search found weak spots near its prompts. {found}"

    def __str__(self) -> str:
        return "\n".join(self.lines)


def sentence(spot: WeakSpot) -> str:
    with_it, without_it = (f"{count.showed:,} of {count.images:,}" for count in (spot.with_it, spot.without_it))
    phrase = spot.phrase.replace("{}", "…")
    return f"When the prompt had “{phrase}”, {with_it} images were seen as {spot.group}, against {without_it} without."


def with_prompts(spot: WeakSpot) -> str:
    """The sentence, and the whole prompts that it is about."""
    return f"{sentence(spot)} It was measured on {', '.join(f'“{prompt}”' for prompt in spot.prompts)}."
