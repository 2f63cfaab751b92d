"""A target's provenance in words."""

from evenhand.core.targets.target import Target


def target_account(target: Target) -> list[str]:
    """Sentences on where its figures are from and why they were chosen, and on attributes that need people's labels."""
    origin = ", ".join(filter(None, [target.credit, "" if target.year in target.credit else target.year]))
    lines = [f"Source of the target: {origin.rstrip('.')}."] if origin else []
    lines += [f"Why it was chosen: {target.reason}"] if target.reason else []
    return lines + [
        f"The default labeller does not judge {attribute.name.replace('_', ' ')}. Label it by hand, or with the "
        "labeller that asks a question, whose shares are provisional until you give a blind sample."
        for attribute in target.attributes
        if not attribute.captions
    ]
