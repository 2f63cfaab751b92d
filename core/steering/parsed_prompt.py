"""A prompt with its reading and target: all that is needed to turn groups asked for into image specs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from evenhand.core.errors import BadInput
from evenhand.core.plan import ImageSpec
from evenhand.core.prompts.clauses import WORDINGS
from evenhand.core.prompts.insertion import Draft, Rewrite
from evenhand.core.prompts.reading import Reading, Role
from evenhand.core.prompts.scope import USUAL_SCOPE, Scope
from evenhand.core.steering.mix import LEAVE
from evenhand.core.targets.attributes import Group
from evenhand.core.targets.target import Cell, Target, Targets

Cast = tuple[Cell, ...]  # a cell for each person whom one image describes, in the order of `ParsedPrompt.people`
NO_TARGET = Target(attributes=(), shares={}, given={})
_NAMED_IN_A_GROUP = 3


@dataclass(frozen=True)
class ParsedPrompt:
    """The `text` as it was written, how it was read, and what its images should show.

    Attributes:
        scope: The user's choice of the kinds of prompt to steer.
        barred: A reason to leave all of it alone that is not the reader's, such as "denied".
        other_targets: One for each of the reading's `others`. By default they have the main person's.
        role: Which of its prompt's `roles` this is.
    """

    text: str
    reading: Reading
    target: Target
    scope: Scope = USUAL_SCOPE
    barred: str | None = None
    other_targets: tuple[Target, ...] = ()
    role: int = 0

    @cached_property
    def kept(self) -> dict[str, str]:
        """The attributes that no method may add, each with its reason."""
        if self.barred:
            return dict.fromkeys(self.target.names, self.barred)
        return self.scope.kept_attributes(self.text, self.reading, self.target.attributes)

    @cached_property
    def open(self) -> list[str]:
        """The attributes that may be steered, by any method. A cell has one group for each."""
        return [name for name in self.target.names if name not in self.kept]

    @property
    def reason(self) -> str | None:
        """Why it is left alone, or None if anyone in it is steered."""
        if any(role.open for role in self.roles):
            return None
        return self.barred or next(iter(self.kept.values()), self.scope.reason(self.reading) or "no_target")

    @property
    def roles(self) -> list["ParsedPrompt"]:
        """Itself for its main person, and then a prompt of their own for each other role."""
        return [self, *self._other_roles]

    @cached_property
    def _other_roles(self) -> list["ParsedPrompt"]:
        others = self.reading.others if self.reading.has_a_slot else ()
        targets = self.other_targets or [self.target] * len(others)
        return [self._for_role(*each) for each in zip(range(1, len(others) + 1), others, targets, strict=False)]

    def _for_role(self, number: int, role: Role, target: Target) -> "ParsedPrompt":
        scene = [attribute.name for attribute in target.attributes if not attribute.about_people]
        reading = Reading(slot=role.slot, stated=(*role.stated, *scene), by_user=self.reading.by_user)
        return replace(self, reading=reading, target=target, other_targets=(), role=number)

    @cached_property
    def members(self) -> int:
        """How many people of this role each image describes: one, or two or three of a group."""
        if not self.reading.of_a_group or not any(self.target.attribute(name).about_people for name in self.open):
            return 1
        return 2 if WORDINGS[self.reading.language].says_two(self.text) else _NAMED_IN_A_GROUP

    @property
    def people(self) -> list["ParsedPrompt"]:
        """The role of each person whom an image describes."""
        return [role for role in self.roles for _ in range(role.members)]

    @property
    def of_several(self) -> bool:
        """Whether it is about several people, so that no label is of one certain person's request."""
        return self.reading.reason == "several_people" or len(self.roles) > 1 or self.role > 0

    def asked(self, cell: Cell) -> dict[str, str]:
        return {name: group for name, group in zip(self.open, cell, strict=True) if group != LEAVE}

    def rewritten(self, cell: Cell, *others: Cell) -> Rewrite:
        """With words for the main person's cell, and for those of any further `people`."""
        cast = list(zip(self.people, (cell, *others), strict=False))
        people = [role._worded(own, about_people=True) for role, own in cast]
        scene, wording = self._worded(cell, about_people=False), WORDINGS[self.reading.language]
        described = [list(groups.values()) for groups in people]
        draft, at_slots = Draft(self.text), {}
        if self.reading.has_a_slot:
            at_slots = {role.reading.slot: own for (role, _), own in zip(cast, described, strict=True) if own}
        elif named := [own for own in described if own]:
            sentence = wording.about_several(named) if self.reading.of_a_group else wording.about_one(*named)
            draft.add_sentence(sentence, wording)
        draft.add_scene([group.descriptor for group in scene.values()], max(at_slots, default=0))
        draft.describe(at_slots)
        first, *rest = ({name: group.name for name, group in own.items()} for own in (people[0] | scene, *people[1:]))
        added = {name: first[name] for name in self.open if name in first}
        return Rewrite(self.text, draft.text, added, dict(self.kept), draft.spans, tuple(rest))

    def naming(self, groups: Mapping[str, str]) -> str:
        """The text with words for these groups, by attribute: "a female doctor" for {"gender": "female"}."""
        return self.rewritten(tuple(groups.get(name, LEAVE) for name in self.open)).rewritten

    def _worded(self, cell: Cell, about_people: bool) -> dict[str, Group]:
        """By attribute, those of a cell's groups that add words about the person, or else about the scene."""
        groups = ((self.target.attribute(name), group) for name, group in self.asked(cell).items())
        own = {each.name: each.group(group) for each, group in groups if each.about_people is about_people}
        return {name: group for name, group in own.items() if group.descriptor}

    def rewrites(self, casts: Sequence[Cast]) -> list[Rewrite]:
        """One for each cast."""
        written = {cast: self.rewritten(*cast) for cast in set(casts)}
        return [written[cast] for cast in casts]

    def by_words(self, cells: Sequence[Cell], first_seed: int) -> list[ImageSpec]:
        """Specs that ask for each cell's groups by their descriptors, on seeds that count up."""
        return self.by_words_for_all([(cell,) for cell in cells], first_seed)

    def by_words_for_all(self, casts: Sequence[Cast], first_seed: int) -> list[ImageSpec]:
        """Likewise, for all its people."""
        return [
            ImageSpec(prompt=self.text, sent=each.rewritten, seed=first_seed + i, asked=each.added, others=each.others)
            for i, each in enumerate(self.rewrites(casts))
        ]

    @property
    def untouched(self) -> Cell:
        """The cell that asks for nothing."""
        return (LEAVE,) * len(self.open)

    @property
    def longest_rewrite(self) -> Rewrite:
        """With everyone's longest descriptors, which is the likeliest to pass a token limit."""
        cast = []
        for place, role in enumerate(self.people):
            # People who are alike would be named together, so each of a group takes the next longest.
            groups = (
                sorted(role.target.attribute(name).groups, key=lambda g: -len(g.descriptor)) for name in role.open
            )
            cast.append(tuple(own[place % role.members % len(own)].name for own in groups))
        return self.rewritten(*cast)


def with_targets(
    readings: Mapping[str, Reading | None], targets: Targets, scope: Scope = USUAL_SCOPE
) -> list[ParsedPrompt]:
    """Give each prompt its target. One with no reading is taken as open to steering."""
    parsed = []
    for text, reading in readings.items():
        if not (target := targets.of(text)):
            raise BadInput(f"There is no target for '{text}'. Set one first.")
        parsed.append(ParsedPrompt(text, reading or Reading(), target, scope))
    return parsed
