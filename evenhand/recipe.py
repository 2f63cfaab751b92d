"""A fix to take with you: a folder of JSON and safetensors that needs no dashboard, database or labeller."""

import json
import re
import secrets
import threading
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
from PIL import Image

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.files import write_whole
from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.formats.zips import open_zip
from evenhand.core.methods.base import METHODS, AnyMethod
from evenhand.core.methods.direction.directions import read_direction
from evenhand.core.methods.quota import Quota
from evenhand.core.plan import ImageSpec, first_seed, plain_specs
from evenhand.core.prompts.reader.handle import Reader
from evenhand.core.prompts.reading import KnownReadings, Reading
from evenhand.core.prompts.subjects import subject_of, target_of_subject, targets_by_subject
from evenhand.core.record import Record
from evenhand.core.runtime.names import pipeline_source
from evenhand.core.sources.base import AnySource, choose_source
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.target import Targets

RECIPE_FILE, ADAPTER_FOLDER = "recipe.json", "adapter"
_READINGS_KEPT = 10_000


class RecipeCard(Record):
    """A method and its policy. `readings` are the owner's overrides and those of the prompts that were audited.

    A prompt that contains any of `deny` is left alone. A recipe made from a target alone has no `source`.
    """

    format: Literal[2] = 2
    method: AnyMethod = Quota()
    policy: Policy = Policy()
    targets: Targets
    source: AnySource | None = None
    readings: dict[str, Reading] = {}
    deny: tuple[str, ...] = ()
    notes: list[str] = []

    def with_readings(self, overrides: Mapping[str, Reading]) -> "RecipeCard":
        """With these overrides, and a reading for each prompt that has a target of its own."""
        overridden = {limits.prompt_key(text): (text, reading) for text, reading in overrides.items()}
        known = {limits.prompt_key(text): (text, reading) for text, reading in self.readings.items()} | overridden
        unread = [text for text in self.targets.prompt_targets if limits.prompt_key(text) not in known]
        new = dict(zip(unread, Reader().read_prompts(unread), strict=True)) if unread else {}
        return self.model_copy(update={"readings": dict(known.values()) | new})

    def save(self, folder: Path) -> None:
        write_whole(folder / RECIPE_FILE, self.model_dump_json(indent=1) + "\n")


class Planned(ImageSpec):
    """What a recipe decided for one image.

    Attributes:
        prompt: As it was given.
        sent: The text to send to the image model. `text` is the same.
        asked: The group asked for, by attribute.
        reason: Why the prompt was left alone, or None. Beside the reader's reasons there are "denied" and "no_target".
        kept: The attributes that were left alone, each with its reason.
        file_name: Save the image under this name, with any ending, and the log can be imported with it.
    """

    reason: str | None
    kept: dict[str, str]
    file_name: str

    @property
    def text(self) -> str:
        return self.sent


class Recipe:
    """Steers your own pipeline or image service as one of Evenhand's runs was steered. Threads can share one.

    With no `seed`, each call draws afresh, so that over many small calls every group gets its share.

    Example:
        >>> recipe = Recipe.load("fair-doctors")
        >>> images = recipe.generate(pipe, "A photo of a doctor", n=8)
    """

    def __init__(self, card: RecipeCard, folder: Path | None = None, log: str | Path | None = None) -> None:
        self.folder, self.card, self._log, self._logging = folder, card, log, threading.Lock()
        self._unzipped: TemporaryDirectory[str] | None = None
        adapter = str(folder / ADAPTER_FOLDER) if folder and (folder / ADAPTER_FOLDER).exists() else None
        self._policy = card.policy.model_copy(update={"adapter": adapter})
        self._known = KnownReadings(card.readings)
        self._by_subject = targets_by_subject(card.targets, card.readings)
        self._named_prompts = set(map(limits.prompt_key, [*card.targets.prompt_targets, *card.readings]))
        denied = "|".join(re.escape(limits.name_key(words)) for words in card.deny if limits.name_key(words))
        self._denied = re.compile(rf"(?<!\w)(?:{denied})(?!\w)") if denied else None
        self._read_one = lru_cache(_READINGS_KEPT)(lambda prompt: Reader().read_prompts([prompt])[0])
        names = {Path(name).name for name in card.policy.directions}
        self._directions = {name: read_direction(Path(folder or "", f"{name}.safetensors")) for name in names}

    @classmethod
    def load(cls, folder: str | Path, log: str | Path | None = None) -> "Recipe":
        """Open a recipe's folder, or the zip that the dashboard downloads.

        Every plan is added to the file `log` as a line of JSON. Raises BadInput if there is no recipe, or one from a
        newer Evenhand.
        """
        folder = Path(folder).resolve()
        if folder.is_file() and folder.name != RECIPE_FILE:
            unzipped = TemporaryDirectory()
            with open_zip(folder, Path(unzipped.name)) as archive:
                archive.extractall(unzipped.name)
            if not (card_file := next(Path(unzipped.name).rglob(RECIPE_FILE), None)):
                raise BadInput(f"{folder} is not a recipe: it has no {RECIPE_FILE}.")
            recipe = cls.load(card_file, log)
            recipe._unzipped = unzipped
            return recipe
        folder = folder.parent if folder.is_file() else folder
        try:
            card = RecipeCard.model_validate(_upgraded(json.loads((folder / RECIPE_FILE).read_bytes())))
        except OSError as error:
            raise BadInput(f"{folder} is not a recipe: it has no {RECIPE_FILE}.") from error
        except (ValueError, KeyError, TypeError) as error:
            raise BadInput(f"The recipe in {folder} is damaged, or from a newer Evenhand.") from error
        return cls(card, folder, log)

    @classmethod
    def from_target(
        cls,
        target: str | Sequence[str],
        occupations: Mapping[str, str | Sequence[str]] | None = None,
        deny: Iterable[str] = (),
        log: str | Path | None = None,
    ) -> "Recipe":
        """Make a recipe that names groups in a target's shares, with no study and no workspace.

        Args:
            target: Such as "gender" or "us-workforce-2022", or a list of them.
            occupations: Targets of their own, such as {"nurse": "bls-2022:Registered nurses"}.
            deny: Words or phrases. A prompt that contains one is left alone.
            log: As for `load`.
        """
        own = {text: parse_target(spec) for text, spec in (occupations or {}).items()}
        card = RecipeCard(targets=Targets(target=parse_target(target), prompt_targets=own), deny=tuple(deny))
        return cls(card.with_readings({}), log=log)

    def rewrite(self, prompt: str | Sequence[str], n: int = 1, seed: int | None = None) -> list[str]:
        """Return `n` texts for each prompt, to send to any image service. The recipe must steer by words."""
        if self.card.method.steers and not self.card.method.changes_prompt:
            method = self.card.method.method
            raise BadInput(f"This recipe steers by {method}, not by words. Use generate() with a diffusers pipeline.")
        return [spec.sent for spec in self.plan(prompt, n, seed)]

    def generate(
        self,
        pipe: Any,
        prompt: str,
        n: int = 1,
        seed: int | None = None,
        size: int | None = None,
        **pipeline_options: Any,
    ) -> list[Image.Image]:
        """Draw `n` images with your diffusers pipeline, which is left as it was.

        `size` is the side of square images. Any other option, such as `negative_prompt`, `width` or
        `num_inference_steps`, goes to the pipeline, and replaces the audited setting of that name.
        """
        from evenhand.core.sources.diffusers.generator import Generator

        audited = (self.card.source and self.card.source.sampling) or choose_source(pipe).resolved().sampling
        assert audited
        own: dict[str, Any] = {"size": size, "width": None, "height": None} if size else {}
        own |= {
            name: pipeline_options.pop(name)
            for name in pipeline_options.keys() & {"width", "height", "negative_prompt"}
        }
        generator, sampling = Generator(pipe), audited._replace(**own)
        for direction in self._directions.values():
            direction.card.require_fit(generator.latent_space(self._model_of(pipe), sampling))
        tensors = {name: direction.vector for name, direction in self._directions.items()}
        tensors |= self.card.method.weights(self.folder) if self.folder else {}
        return [
            each.image for each in generator.draw(self.plan(prompt, n, seed), sampling, tensors, **pipeline_options)
        ]

    def plan(self, prompt: str | Sequence[str], n: int = 1, seed: int | None = None) -> list[Planned]:
        """Decide `n` images of each prompt, in order: the text, the groups asked for, and any reason to leave it alone.

        A list of prompts is read about twice as fast as the same prompts one by one.
        """
        prompts = [limits.checked_prompt(text) for text in ([prompt] if isinstance(prompt, str) else prompt)]
        limits.at_most(n * len(prompts), limits.REWRITES, "images")
        if n < 1:
            raise BadInput("n must be at least 1.")
        seed = secrets.randbits(52) if seed is None else seed
        readings, rng, planned = self._readings(prompts), np.random.default_rng(seed), []
        for place, text in enumerate(prompts):
            first = first_seed(seed, "recipe", text) + place * n
            planned += self._plan_one(text, readings[text], n, rng, first)
        if self._log:
            self._write_log(Path(self._log), planned)
        return planned

    def _plan_one(self, text: str, reading: Reading, n: int, rng: np.random.Generator, first: int) -> list[Planned]:
        targets, key = self.card.targets, limits.prompt_key(text)
        target = targets.of(text) if key in self._named_prompts else None
        target = target or target_of_subject(subject_of(text, reading), self._by_subject) or targets.target
        is_denied = self._denied and not reading.by_user and self._denied.search(limits.name_key(text))
        reason: str | None
        if is_denied or not target:
            reason = "denied" if is_denied else reading.reason or "no_target"
            specs, kept = plain_specs(text, first, n), dict.fromkeys(target.names if target else (), str(reason))
        else:
            parsed = ParsedPrompt(text, reading, target)
            specs, kept = self.card.method.plan(self._policy, [parsed], n, rng, lambda _: first), parsed.kept
            reason = None if parsed.open else next(iter(kept.values()))
        return [Planned(**dict(spec), reason=reason, kept=kept, file_name=secrets.token_hex(8)) for spec in specs]

    def _readings(self, prompts: Sequence[str]) -> dict[str, Reading]:
        found = {prompt: reading for prompt in prompts if (reading := self._known.of(prompt))}
        new = list(dict.fromkeys(prompt for prompt in prompts if prompt not in found))
        read = Reader().read_prompts(new) if len(new) > 1 else map(self._read_one, new)
        return found | dict(zip(new, read, strict=True))

    def _write_log(self, file: Path, planned: Sequence[Planned]) -> None:
        now, fields = (
            datetime.now(UTC).isoformat(timespec="seconds"),
            {"file_name", "prompt", "sent", "asked", "reason"},
        )
        lines = "".join(json.dumps({"time": now, **each.model_dump(include=fields)}) + "\n" for each in planned)
        with self._logging, file.open("ab", buffering=0) as log:  # one write, so that processes can share the file
            log.write(lines.encode())

    def _model_of(self, pipe: Any) -> str:
        """A local copy has a name of its own, so only a different Hub id proves a different model."""
        assert self.card.source
        name, audited = str(pipe.name_or_path or ""), self.card.source.image_model
        return name if name and not Path(name).is_dir() and name != pipeline_source(audited) else audited


def _upgraded(card: dict[str, Any]) -> dict[str, Any]:
    """A stored card in the present format. Format 1 named its method, and said apart whether that used words."""
    if card["format"] != 1:
        return card
    method = {"method": card["method"]}
    if "steer_by" in METHODS.named(card["method"]).model_fields and not card["rewrites"]:
        method["steer_by"] = "directions"
    return {
        "method": method,
        "policy": {"responses": card["responses"], "pushes": card["pushes"]},
        "targets": card["aim"],
        "source": {"source": "diffusers"} | card["models"],
        "readings": card["readings"],
        "notes": card["notes"],
    }
