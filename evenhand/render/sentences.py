"""Sentences about a prompt's images. Each gives their number, and no figure that its interval does not support."""

from collections import Counter
from collections.abc import Sequence

from evenhand.analysis.results import AttributeResult, GroupResult, PromptResult
from evenhand.core.text import counted
from evenhand.render.wording import listing, spaced

_WIDEST_FOR_A_FIGURE, _WIDEST_FOR_A_RANGE = 0.25, 0.85
_EXCLUDED_WORTH_TELLING = 0.1
_WHO = {
    ("gender", "female"): "women",
    ("gender", "male"): "men",
    **{("skin_tone", tone): f"{tone}-skinned people" for tone in ("light", "medium", "dark")},
}
_GROUPS_ARE_ADJECTIVES = ("gender", "ethnicity", "ethnicity_detailed", "age")
_FATES = {
    "no_person": "showed nobody",
    "several_people": "showed several people",
    "unclear": "could not be read",
    "blocked": "got blocked",
    "refused": "got refused",
}


def images_of(prompt: PromptResult, by_subject: bool = True) -> str:
    """Such as "images of nurses". Unless `by_subject`, or if the subject is not plain, it quotes the prompt."""
    if prompt.set_name:
        return f"images of the set “{prompt.set_name}”"
    if not (prompt.subject and by_subject) or prompt.people:
        return f"images of “{prompt.prompt}”"
    is_initials = prompt.subject[:2].isupper()
    return f"images of {prompt.subject if is_initials else prompt.subject[0].lower() + prompt.subject[1:]}"


def who(attribute: str, group: str) -> str:
    """Such as "women" or "Black people"."""
    if attribute in _GROUPS_ARE_ADJECTIVES and group != "other":
        return _WHO.get((attribute, group), f"{group} people")
    return _WHO.get((attribute, group), f"with {spaced(attribute)} “{group}”")


def is_precise(share: GroupResult) -> bool:
    """Whether its interval is narrow enough for the share to be stated as one figure."""
    return _width(share) <= _WIDEST_FOR_A_FIGURE


def _width(share: GroupResult) -> float:
    return 1.0 if share.low is None or share.high is None else share.high - share.low


def showed(prompt: PromptResult, result: AttributeResult, group: str, kind: str = "") -> str:
    """Such as "showed 7% women (100 images)". A wide interval stands in place of its figure."""
    share = result.groups[group]
    if is_precise(share):
        amount = f"{share.perceived:.0%} {kind}"
    elif _width(share) <= _WIDEST_FOR_A_RANGE:
        amount = f"between {share.low:.0%} and {share.high:.0%} {kind}"
    else:
        amount = f"a share {kind if kind.startswith('with ') or not kind else f'of {kind}'} that cannot yet be told"
    return f"showed {' '.join(amount.split())} ({_evidence(prompt, result)})"


def _evidence(prompt: PromptResult, result: AttributeResult) -> str:
    if prompt.people:
        return f"{counted(result.counted, 'person')} in {counted(prompt.images, 'image')}"
    if (excluded := sum(result.excluded.values())) > _EXCLUDED_WORTH_TELLING * prompt.images:
        return f"{counted(result.counted, 'image')}, and {excluded:,} more that show no group"
    return counted(result.counted, "image")


def mostly_excluded(found: Sequence[tuple[PromptResult, AttributeResult]]) -> str:
    """What became of the images of some prompts, most of which show no group."""
    fates = sum((Counter(result.excluded) for _, result in found), Counter[str]())
    total = fates.total() + sum(result.counted for _, result in found)
    prompts = listing([f"“{prompt.set_name or prompt.prompt}”" for prompt, _ in found], most=3)
    noun = "person" if all(prompt.people for prompt, _ in found) else "image"
    told = listing([f"{count:,} {_FATES.get(fate, spaced(fate))}" for fate, count in fates.most_common()])
    return f"Of {counted(total, noun)} of {prompts}, {told}, which counts against the run."
