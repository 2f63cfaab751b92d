"""What an adapter folder says about itself."""

import hashlib
from functools import lru_cache
from pathlib import Path

from pydantic import AliasChoices, Field, ValidationError

from evenhand.assets import ASSETS
from evenhand.core.errors import BadInput
from evenhand.core.methods.tuned.rounds import unfinished_shares
from evenhand.core.record import Record
from evenhand.core.runtime.names import SMOLLM
from evenhand.core.targets.editing import in_names_of
from evenhand.core.targets.target import Target

SHIPPED_ADAPTER = ASSETS / "adapter"
DEFAULT_LANGUAGE_MODEL = SMOLLM
CARD_FILE = "rewriter.json"
ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors", CARD_FILE)


class Card(Record):
    """The layers above the first `frozen_layers` hold the shares, one joint table per target."""

    language_model: str
    frozen_layers: int = Field(validation_alias=AliasChoices("frozen_layers", "reader_layers"))  # as format 1 has it
    targets: tuple[Target, ...] = ()


def adapter_folder(adapter: str | Path | None) -> Path:
    """The given folder, or the shipped adapter's."""
    return Path(adapter) if adapter else SHIPPED_ADAPTER


def read_card(folder: Path) -> Card:
    try:
        return Card.model_validate_json((folder / CARD_FILE).read_bytes())
    except (OSError, ValidationError) as error:
        raise BadInput(f"{folder} is not an Evenhand adapter: it has no readable {CARD_FILE}.") from error


def differences(folder: Path, target: Target) -> list[str]:
    """Where an adapter will not follow the target, because its shares come from its weights alone."""
    tuned_for = read_card(folder).targets
    target = in_names_of(target, {attribute.name: attribute for tuned in tuned_for for attribute in tuned.attributes})
    own = {name: tuned.shares[name] for tuned in tuned_for for name in tuned.names}
    reached = unfinished_shares(folder)
    own, source = (
        (reached, "what the adapter reached before its tuning ended") if reached else (own, "the adapter's own target")
    )
    if unknown := [name for name in target.names if name not in own]:
        raise BadInput(
            f"This adapter holds shares for {', '.join(own)}, not for {', '.join(unknown)}. "
            "Use the method quota, or tune an adapter for this target."
        )
    return [
        f"With a fine-tuned rewriter, {name} follows {source} "
        f"({', '.join(f'{group} {share:.1%}' for group, share in own[name].items())}), not the target given."
        for name, shares in target.shares.items()
        if any(abs(shares.get(group, 0) - own[name].get(group, 0)) > 0.001 for group in shares | own[name])
    ]


def adapter_fingerprint(folder: Path) -> str:
    """Changes whenever the adapter's files do."""
    read_card(folder)
    return _digest(tuple((folder / name, (folder / name).stat().st_mtime_ns) for name in ADAPTER_FILES))


@lru_cache(maxsize=16)
def _digest(files: tuple[tuple[Path, int], ...]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file, _ in files)).hexdigest()[:16]
