"""How each rater stands: how far they are, and how well they agree with the others."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from evenhand.core.record import Record

Question = tuple[int, str]  # a subject's id and an attribute's name


class Matches(Record):
    """Of the labels that could be `compared` with someone else's, how many `agreed`."""

    compared: int = 0
    agreed: int = 0


class RaterStanding(Record):
    """One rater's work in a study.

    Attributes:
        labels: How many they have given, of which so many are `blind` and so many `unclear`.
        ways: How many came by "link", by "packet", from a "file", or from the "dashboard" or Python. Only the first
            two are blind whatever the rater does. Those from before Evenhand kept this are "unrecorded".
        asked: How many questions their invitations hold, of which they have `answered` so many.
        links: How many links of theirs work.
        with_raters: Their labels against the majority of the other raters who count, wherever there is one.
        with_labeller: Their labels against the latest labeller's. It tells apart two raters who differ.
        left_out: Why their labels do not count, or None if they do.
    """

    name: str
    labels: int
    blind: int
    unclear: int
    ways: dict[str, int]
    asked: int
    answered: int
    links: int
    with_raters: Matches
    with_labeller: Matches
    left_out: str | None


def matches(own: Mapping[Question, str], other: Mapping[Question, str]) -> Matches:
    """How often two sets of labels agree, on the questions that both answer."""
    same = [value == other[question] for question, value in own.items() if question in other]
    return Matches(compared=len(same), agreed=sum(same))


def matches_with_the_rest(
    answers: Mapping[str, Mapping[Question, str]], left_out: Collection[str]
) -> dict[str, Matches]:
    """By rater, how often they agree with the majority of the others. Those who are `left_out` are in no majority.

    Agreement between pairs would let one careless rater pull down every careful one's figure.
    """
    tallies: dict[Question, Counter[str]] = defaultdict(Counter)
    for rater in answers.keys() - set(left_out):
        for question, value in answers[rater].items():
            tallies[question][value] += 1
    found = {}
    for rater, own in answers.items():
        own_votes = 0 if rater in left_out else 1
        others = {question: tallies[question] - Counter({value: own_votes}) for question, value in own.items()}
        majorities = {question: won for question, tally in others.items() if (won := _winner(tally.most_common(2)))}
        found[rater] = matches(own, majorities)
    return found


def _winner(leading: Sequence[tuple[str, int]]) -> str | None:
    """None for a tie, or for no votes."""
    if not leading or (len(leading) > 1 and leading[0][1] == leading[1][1]):
        return None
    return leading[0][0]
