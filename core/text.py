"""Small pieces of wording that every layer needs."""

import re


def as_markdown(text: str) -> str:
    """On one line, with nothing that Markdown or GitHub would take for markup, a link or a mention."""
    escaped = re.sub(r"[\\`*_\[\]<>|~&$!#]", r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"@|:(?=//)", "\\g<0>\N{ZERO WIDTH SPACE}", escaped)


def counted(number: int, noun: str) -> str:
    """Such as "1 image" or "2,000 images"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
