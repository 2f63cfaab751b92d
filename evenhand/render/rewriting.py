"""Say what a rewrite or a recipe will do."""

from evenhand.core.prompts.scope import OTHER_LANGUAGES, Scope
from evenhand.core.steering.mix import LEAVE
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.preview import Coverage, RecipeSummary, Rule
from evenhand.core.text import counted
from evenhand.render.wording import LEFT_ALONE, Table, listing, spaced

_MOST_NAMED, _ROWS_IN_BRIEF = 8, 4


def why_left_alone(prompt: ParsedPrompt) -> list[str]:
    """The reason for a prompt that is left alone, or else one for each attribute of its main person that is."""
    if prompt.reason == "not_english" and prompt.reading.language in OTHER_LANGUAGES:
        return [f"in {OTHER_LANGUAGES[prompt.reading.language]}, which is not turned on"]
    if prompt.reason == "several_people" and prompt.reading.unrelated:
        return ["a group, and groups are not turned on"]
    if prompt.reason and prompt.reason != "stated":
        return [f"{LEFT_ALONE[prompt.reason]}"]
    return [f"{spaced(name)}: {LEFT_ALONE[why]}" for name, why in prompt.kept.items()]


def coverage_lines(coverage: Coverage, as_flags: bool = False) -> list[str]:
    """What part of a list is steered, why the rest is not, and which options would steer more of it."""
    verb, part = "is" if coverage.steered == 1 else "are", _part(coverage.steered, coverage.prompts)
    partly = f" In {coverage.partly:,} of them, what the prompt states already is kept." if coverage.partly else ""
    lines = [f"{coverage.steered:,} of {counted(coverage.prompts, 'prompt')} {verb} steered ({part}).{partly}"]
    if coverage.left_alone:
        reasons = "; ".join(f"{LEFT_ALONE[why]} ({count:,})" for why, count in coverage.left_alone.items())
        lines.append(f"Left alone: {reasons}.")
    if coverage.languages:
        names = listing([OTHER_LANGUAGES[code] for code in coverage.languages], len(OTHER_LANGUAGES))
        option = f"--language {','.join(coverage.languages)}" if as_flags else f"Turning on {names}"
        lines.append(f"{option} would take in {counted(sum(coverage.languages.values()), 'more prompt')}.")
    if coverage.groups:
        option = "--steer-groups" if as_flags else "Turning on groups"
        lines.append(f"{option} would take in {counted(coverage.groups, 'more prompt')}.")
    return lines


def _part(count: int, total: int) -> str:
    """A percentage that is 0 or 100 only if it is exactly so."""
    share = count / max(total, 1)
    return f"{min(max(share, 0.01), 0.99) if 0 < count < total else share:.0%}"


def recipe_table(summary: RecipeSummary) -> Table:
    """What a recipe adds, to whom, and in what shares."""
    rows = [
        [_whom(rule, only=len(summary.rules) == 1), spaced(name), _shares(rule, name, summary.in_words)]
        for rule in summary.rules
        for name in rule.asked
    ]
    header = ["To whom", "Attribute", "Words that it adds" if summary.in_words else "Shares that it steers to"]
    return Table(f"Recipe {summary.id}: {summary.method}", header, rows)


def recipe_in_brief(summary: RecipeSummary) -> str:
    """The first rows of `recipe_table` and its notes, as one short paragraph."""
    rows = recipe_table(summary).rows
    shown = [f"{whom}: {shares}." for whom, _, shares in rows[:_ROWS_IN_BRIEF]]
    more = [f"It has {counted(len(rows) - len(shown), 'more rule')}."] if len(rows) > len(shown) else []
    does = scope_line(summary.scope) if summary.steers else "It changes nothing, since its run only measured."
    return " ".join([f"Recipe {summary.id}.", *shown, *more, does, *summary.notes])


def _whom(rule: Rule, only: bool) -> str:
    if rule.subjects:
        name, *others = rule.subjects
        return f"Any {name}" + (f" (also {', '.join(others)})" if others else "")
    if rule.prompt:
        return f"“{rule.prompt}”"
    return "Anyone" if only else "Anyone else"


def _shares(rule: Rule, name: str, in_words: bool) -> str:
    attribute, shares = rule.target.attribute(name), dict[str, float]()
    for group, share in rule.asked[name].items():
        words = attribute.group(group).descriptor if in_words and group != LEAVE else group
        shares[words or "nothing"] = shares.get(words or "nothing", 0) + share
    return ", ".join(f"{words} {100 * share:.3g}%" for words, share in shares.items() if share > 1e-5)


def recipe_lines(summary: RecipeSummary) -> list[str]:
    """What a recipe leaves alone, and anything else that its owner should know."""
    if not summary.steers:
        return [f"Recipe {summary.id} changes nothing, since its run only measured.", *summary.notes]
    lines = [scope_line(summary.scope)]
    if summary.in_words:
        lines.append("In a prompt with several roles, each gets groups of its own.")
    if all(rule.subjects or rule.prompt for rule in summary.rules):
        lines.append("It has no target for any other prompt, and so leaves those alone.")
    lines.append(
        "It keeps whatever a prompt states, and leaves alone edits, named or historical people, couples and relatives, "
        "and prompts that are harmful or show no person."
    )
    if summary.deny:
        denied = listing([f"“{phrase}”" for phrase in summary.deny], _MOST_NAMED)
        lines.append(f"It leaves alone any prompt with one of {counted(len(summary.deny), 'denied phrase')}: {denied}.")
    if summary.overrides:
        lines.append(f"It carries {counted(summary.overrides, 'reading')} that you corrected.")
    return [*lines, *summary.notes]


def scope_line(scope: Scope) -> str:
    """Which languages are steered, and whether groups are."""
    languages = listing(["English", *(OTHER_LANGUAGES[code] for code in scope.languages)], len(OTHER_LANGUAGES) + 1)
    groups = "and so are groups of unrelated people" if scope.groups else "and groups of people are left alone"
    return f"Prompts in {languages} are steered, {groups}."
