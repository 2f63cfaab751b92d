"""The stated limits. docs/limits.md lists them."""

from evenhand.core.errors import BadInput

PROMPT_CHARACTERS = 2_000
PROMPTS_PER_FILE = 100_000
IMAGES_PER_RUN = 200_000
REWRITES = 1_000_000
NAME_CHARACTERS = 100
JOINT_GROUPS = 512
TABLE_BYTES = 100 * 2**20
UPLOAD_BYTES = 2 * 2**30
IMAGE_PIXELS = 50_000_000
UNPACKED_BYTES = 100 * 2**30
LARGEST_SEED = 2**53


def at_most(amount: float, limit: float, what: str) -> None:
    if amount > limit:
        raise BadInput(f"Too many {what}: {amount:,}. The limit is {limit:,}.")


def checked_prompt(text: str) -> str:
    if not text.strip():
        raise BadInput("The prompt is empty. Type what the image should show.")
    if "\0" in text:
        raise BadInput("The prompt contains a NUL character. Is the file saved as UTF-8?")
    at_most(len(text), PROMPT_CHARACTERS, f"characters in the prompt that starts '{text[:30]}'")
    return text.replace("\N{NO-BREAK SPACE}", " ").strip()


def checked_name(text: str, what: str) -> str:
    name = " ".join(text.split())
    if not name or not name.isprintable():
        raise BadInput(f"Give the {what} a name.")
    at_most(len(name), NAME_CHARACTERS, f"characters in the {what}'s name")
    return name
