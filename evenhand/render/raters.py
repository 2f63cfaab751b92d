"""What a rater is asked, the page on which they answer, and the table of how each rater stands."""

from collections.abc import Sequence
from typing import Any

from evenhand.analysis.raters import Matches, RaterStanding
from evenhand.core.perception.labels import NOBODY, UNCLEAR
from evenhand.core.record import Record
from evenhand.core.targets.attributes import Attribute
from evenhand.render.markup import templates, web_file
from evenhand.render.wording import Table, listing, spaced

WAYS = {
    "link": "link",
    "packet": "packet",
    "dashboard": "dashboard or Python",
    "file": "file",
    "unrecorded": "not recorded",
}
_EXCLUSION_KEYS = {"no_person": "8", "several_people": "9", "unclear": "0"}
_GROUP_KEYS = "1234567qwertyuiopasdfghjkl"
_EXCLUSION_WORDS = {"no_person": "No person", "several_people": "Several people", "unclear": "Can’t tell"}


def answers_for(attribute: Attribute) -> list[str]:
    """Its groups, and the reasons for giving none."""
    return [*attribute.names, *(NOBODY if attribute.about_people else ()), UNCLEAR]


def answer_keys(attribute: Attribute) -> dict[str, str]:
    """The key that gives each answer. Groups beyond the 26th have none."""
    return dict(zip(attribute.names, _GROUP_KEYS, strict=False)) | _EXCLUSION_KEYS


def question_about(attribute: Attribute, whom: str) -> str:
    """The attribute's own question, or else one about `whom`, such as "the main person"."""
    about = f" of {whom}" if attribute.about_people else ""
    return attribute.question or f"Perceived {spaced(attribute.refines or attribute.name)}{about}"


class BlindCard(Record):
    """All that an invited rater is told of one question. Cards about one picture name the same `picture`."""

    place: int
    picture: int
    attribute: str
    boxed: bool
    answered: bool


def rating_page(rater: str, cards: Sequence[BlindCard], attributes: Sequence[Attribute], packet: Any = None) -> str:
    """The whole page, for a link or, with a `packet`'s code and pictures, for a browser that has no server."""
    deck = {
        "cards": [card.model_dump() for card in cards],
        "questions": {attribute.name: _question(attribute) for attribute in attributes},
        "packet": packet,
        "rater": rater,
    }
    about_people = any(attribute.about_people for attribute in attributes)
    parts = {"css": web_file("rating.css"), "script": web_file("rating.js")}
    return templates.get_template("rating.html").render(deck=deck, about_people=about_people, **parts)


def _question(attribute: Attribute) -> dict[str, object]:
    """An answer's value is its group's key, which still means that group after it is renamed."""
    keys, values = answer_keys(attribute), dict(zip(attribute.names, attribute.keys, strict=True))
    options = [
        {"value": values.get(name, name), "text": _EXCLUSION_WORDS.get(name, name), "key": keys.get(name, "")}
        for name in answers_for(attribute)
    ]
    whole, boxed = (question_about(attribute, whom) for whom in ("the main person", "the person in the bright box"))
    return {"whole": whole, "boxed": boxed, "options": options}


def raters_table(standings: Sequence[RaterStanding]) -> Table:
    """A row for each rater, with their progress and agreement."""
    header = [
        "Rater",
        "Labels",
        "Given by",
        "Progress",
        "Agrees with the others",
        "With the labeller",
        "Unclear",
        "Status",
    ]
    rows = [
        [
            each.name,
            f"{each.labels:,}" + (f" ({each.blind:,} blind)" if each.labels else ""),
            listing([words for way, words in WAYS.items() if way in each.ways]) or "–",
            f"{each.answered:,} of {each.asked:,}" if each.asked else "–",
            agreement_cell(each.with_raters),
            agreement_cell(each.with_labeller),
            f"{each.unclear / each.labels:.0%}" if each.labels else "–",
            _status(each),
        ]
        for each in standings
    ]
    caption = "Agreement is with the majority of the others who count. Only a link or a packet enforces blindness."
    if any(each.name == "me" for each in standings):
        caption += " Rename “me”, so that a reader can tell who that is."
    return Table("Raters", header, rows, caption)


def agreement_cell(found: Matches) -> str:
    """Such as "92% of 120", or a dash where no label could be compared."""
    return f"{found.agreed / found.compared:.0%} of {found.compared:,}" if found.compared else "–"


def _status(standing: RaterStanding) -> str:
    status = f"Left out: {standing.left_out}" if standing.left_out else "Counted"
    return f"{status}; link open" if standing.links else status
