"""What differs for a prompt that describes several people, none of whom a label can be matched to."""

from collections import Counter

from evenhand.analysis.results import AttributeResult, CoOccurrence, PromptResult
from evenhand.analysis.run_data import Outline, Prompt

ROLES_DIFFER = "roles_differ"
_FALSE_ALARMS = 0.01


def with_all_its_people(result: PromptResult, prompt: Prompt, outline: Outline, in_words: bool) -> PromptResult:
    """A prompt's result with the shares asked of all its people, and no pass that only pooling its roles would give."""
    if not prompt.describes_several or outline.of_people:
        return result
    attributes = {}
    for name, found in result.attributes.items():
        attributes[name] = _with_requests(found, _requests(outline, prompt, name), in_words)
        company = result.company.get(name)
        has_roles = prompt.reading and prompt.reading.others
        if has_roles and company and found.verdict in ("on_target", "not_enough_data") and _roles_differ(company):
            changes = {"verdict": "not_enough_data", "unjudged": ROLES_DIFFER, "needed": None}
            attributes[name] = attributes[name].model_copy(update=changes)
    return result.model_copy(update={"attributes": attributes})


def _requests(outline: Outline, prompt: Prompt, name: str) -> Counter[str | None]:
    """How many of a prompt's people were asked to be of each group. A role that never was has it stated."""
    rows, asked, others = outline.rows_of[prompt.text], outline.asked, outline.others
    by_place: dict[int, Counter[str | None]] = {}
    for row in rows.tolist():
        cast = [asked.levels[asked.codes[row]], *(others.levels[others.codes[row]] if others else ())]
        for place, groups in enumerate(cast):
            by_place.setdefault(place, Counter())[groups.get(name)] += 1
    return sum((counts for counts in by_place.values() if any(counts)), Counter())


def _with_requests(result: AttributeResult, requests: Counter[str | None], in_words: bool) -> AttributeResult:
    if not requests:
        return result
    field = "prompted" if in_words else "pushed"
    groups = {
        group: figures.model_copy(update={field: requests[group] / requests.total()})
        for group, figures in result.groups.items()
    }
    return result.model_copy(update={"groups": groups})


def _roles_differ(company: CoOccurrence) -> bool:
    """Whether people share a group less often than by chance, by a binomial test.

    Two roles with the shares p and q are alike in the part Σpq of the images, which is less than chance gives for their
    mean by Σ((p - q) / 2)². So a doctor who is always a man, beside a patient who is always a woman, shows here.
    """
    from scipy.stats import binom

    alike = round(company.all_alike * company.images)
    return bool(binom.cdf(alike, company.images, company.all_alike_by_chance) < _FALSE_ALARMS)
