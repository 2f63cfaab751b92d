"""The stated limits, which docs/limits.md lists, and the checks on prompts and names."""

import unicodedata

from evenhand.core.errors import BadInput

PROMPT_CHARACTERS = 2_000
PROMPTS_PER_FILE = 100_000
IMAGES_PER_RUN = 200_000
REWRITES = 1_000_000
NAME_CHARACTERS = 100
REASON_CHARACTERS = 300
IMAGES_PER_INVITATION = 1_000
PEOPLE_IN_AN_IMAGE = 100
JOINT_GROUPS = 512
TABLE_BYTES = 100 * 2**20
UPLOAD_BYTES = 2 * 2**30
IMAGE_PIXELS = 50_000_000
UNPACKED_BYTES = 100 * 2**30
LARGEST_SEED = 2**53
_DIRECTION_MARKS = "\u200b\u200e\u200f\u202a\u202b\u202c\ufeff"


def at_most(amount: float, limit: float, what: str) -> None:
    if amount > limit:
        raise BadInput(f"Too many {what}: {amount:,}. The limit is {limit:,}.")


def unpacked_at_most(packed_bytes: int) -> int:
    """The most that a compressed file of this size may hold. Images hardly shrink, so more would be a mistake."""
    return 64 * 2**20 + 200 * packed_bytes


def checked_prompt(text: str) -> str:
    if not text.strip():
        raise BadInput("The prompt is empty. Type what the image should show.")
    if "\0" in text:
        raise BadInput("The prompt contains a NUL character. Is the file saved as UTF-8?")
    at_most(len(text), PROMPT_CHARACTERS, f"characters in the prompt that starts '{text[:30]}'")
    return text.replace("\N{NO-BREAK SPACE}", " ").strip()


def checked_name(text: str, what: str) -> str:
    """A name as it is stored: in single spaces, with composed accents, and without invisible marks at its ends."""
    name = " ".join(unicodedata.normalize("NFC", text).split()).strip(_DIRECTION_MARKS + " ")
    if not name_key(name):
        raise BadInput(f"Give the {what} a name.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise BadInput(f"The {what}'s name contains a control character. Type it again.")
    at_most(len(name), NAME_CHARACTERS, f"characters in the {what}'s name")
    return name


def name_key(name: str) -> str:
    """The key by which names are compared. It ignores letter case, spacing and invisible marks."""
    visible = (character for character in name if unicodedata.category(character) != "Cf")
    return " ".join(unicodedata.normalize("NFKC", "".join(visible)).casefold().split())


def prompt_key(text: str) -> str:
    """The key by which prompts are compared. It ignores letter case, spacing and a final full stop."""
    return " ".join(text.casefold().split()).removesuffix(".").rstrip()
