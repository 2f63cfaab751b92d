"""A fix to take with you: a folder of JSON and safetensors that needs no dashboard, database or labeller."""

import hashlib
import json
import secrets
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
from cachetools import LRUCache
from PIL import Image
from pydantic import field_validator

from evenhand.core import limits
from evenhand.core.errors import BadInput, ModelUnavailable
from evenhand.core.files import write_whole
from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.formats.zips import open_zip
from evenhand.core.methods.base import METHODS, AnyMethod, Files
from evenhand.core.methods.quota import Quota
from evenhand.core.plan import ImageSpec, first_seed, plain_specs
from evenhand.core.prompts.phrases import Phrases, parse_phrases
from evenhand.core.prompts.reader.handle import Reader
from evenhand.core.prompts.reading import PLAIN_PROMPT, PLAIN_READING, KnownReadings, Reading
from evenhand.core.prompts.scope import Scope
from evenhand.core.prompts.subjects import OccupationTargets, subject_of
from evenhand.core.record import Record
from evenhand.core.runtime.names import pipeline_source
from evenhand.core.sources.base import AnySource, choose_source
from evenhand.core.steering.ledger import Ledger
from evenhand.core.steering.parsed_prompt import NO_TARGET, Cast, ParsedPrompt
from evenhand.core.steering.policy import Policy
from evenhand.core.steering.preview import RecipeSummary, Rewrites, Rule
from evenhand.core.targets.rows import with_rows_fitted
from evenhand.core.targets.target import Targets, marginals

RECIPE_FILE, ADAPTER_FOLDER = "recipe.json", "adapter"
_READINGS_KEPT = 10_000
_ID_DIGITS = 12
_DENIED = "denied"
_LOGGED = {"recipe", "file_name", "prompt", "sent", "asked", "others", "reason"}


class RecipeCard(Record):
    """A method and its policy. `readings` are the owner's overrides and those of the prompts that were audited.

    A prompt that contains any of `deny` is left alone. `scope` has the other languages and whether groups are steered.
    A recipe made from a target alone has no `source`.
    """

    format: Literal[2] = 2
    method: AnyMethod = Quota()
    policy: Policy = Policy()
    targets: Targets
    source: AnySource | None = None
    readings: dict[str, Reading] = {}
    deny: tuple[str, ...] = ()
    scope: Scope = Scope()
    notes: list[str] = []

    @field_validator("deny")
    @classmethod
    def _one_phrase_each(cls, lines: tuple[str, ...]) -> tuple[str, ...]:
        return parse_phrases(lines)

    def with_readings(self, overrides: Mapping[str, Reading]) -> "RecipeCard":
        """With these overrides, and a reading for each prompt that has a target of its own."""
        overridden = {limits.prompt_key(text): (text, reading) for text, reading in overrides.items()}
        known = {limits.prompt_key(text): (text, reading) for text, reading in self.readings.items()} | overridden
        unread = [text for text in self.targets.prompt_targets if limits.prompt_key(text) not in known]
        new = dict(zip(unread, Reader().read_prompts(unread), strict=True)) if unread else {}
        return self.model_copy(update={"readings": dict(known.values()) | new})

    def as_json(self) -> str:
        """Without any options that its method has gained since it was stored, so that it keeps its id."""
        given = self.method.model_fields_set
        gained = type(self.method).model_fields.keys() - given if "method" in given else set()
        return self.model_dump_json(indent=1, exclude={"method": gained}) + "\n"

    def save(self, folder: Path) -> None:
        write_whole(folder / RECIPE_FILE, self.as_json())


class Planned(ImageSpec):
    """What a recipe decided for one image.

    Attributes:
        prompt: As it was given.
        sent: The text to send to the image model. `text` is the same.
        asked: The group asked for, by attribute: of the main person, or of the first who is named in a group.
        others: The same for each further person.
        reason: Why the prompt was left alone, or None. Beside the reader's reasons there are "denied" and "no_target".
        kept: The attributes that were left alone, each with its reason.
        file_name: Save the image under this name, with any ending, and the log can be imported with it.
        recipe: The id of the recipe.
    """

    reason: str | None
    kept: dict[str, str]
    file_name: str
    recipe: str

    @property
    def text(self) -> str:
        return self.sent


class Recipe:
    """Steers your own pipeline or image service as one of Evenhand's runs was steered. Threads can share one.

    With no `seed`, it makes up in each call for the rounding of those before, so that even requests for one image meet
    the shares. With one, a prompt's plan is always the same, and has no effect on other calls.

    Attributes:
        id: A digest of all that it does. Copies have the same, and any change gives another.
        card: Its method, targets and options.

    Example:
        >>> recipe = Recipe.load("fair-doctors")
        >>> images = recipe.generate(pipe, "A photo of a doctor", n=8)
    """

    def __init__(self, card: RecipeCard, folder: Path | None = None, log: str | Path | None = None) -> None:
        self.folder, self.card, self._log, self._logging = folder, card, log, threading.Lock()
        self._unzipped: TemporaryDirectory[str] | None = None
        adapter = str(folder / ADAPTER_FOLDER) if folder and (folder / ADAPTER_FOLDER).exists() else None
        self._policy = card.method.own(card.policy.model_copy(update={"adapter": adapter}))
        self._known = KnownReadings(card.readings)
        self._occupations = OccupationTargets(card.targets, card.readings)
        audited = [text for text, reading in card.readings.items() if not reading.by_user]
        self._named_prompts = set(map(limits.prompt_key, [*card.targets.prompt_targets, *audited]))
        self._denied, self._ledger = Phrases(card.deny), Ledger()
        self._read: LRUCache[str, Reading] = LRUCache(_READINGS_KEPT)
        self._remembering = threading.Lock()
        self.id = _digest(card, folder)

    def __repr__(self) -> str:
        return f"<Recipe {self.id}: {self.card.method.title}>"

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
        deny: str | Iterable[str] = (),
        log: str | Path | None = None,
        *,
        language: str | Sequence[str] | None = None,
        steer_groups: bool = False,
    ) -> "Recipe":
        """Make a recipe that names groups in a target's shares, with no study and no workspace.

        Args:
            target: Such as "gender" or "us-workforce-2022", or a list of them.
            occupations: Targets of their own, such as {"nurse": "bls-2022:Registered nurses"}. A table's row
                covers the attributes of `target`.
            deny: Words or phrases. A prompt that contains one is left alone.
            log: As for `load`.
            language: Other languages whose prompts to steer, such as "de", a list, or "all".
            steer_groups: Say who is in a group of unrelated people.
        """
        own = {text: parse_target(spec) for text, spec in (occupations or {}).items()}
        card = RecipeCard(
            targets=with_rows_fitted(parse_target(target), own),
            deny=parse_phrases(deny),
            scope=Scope().with_options(language, steer_groups),
        )
        return cls(card.with_readings({}), log=log)

    def rewrite(self, prompt: str | Sequence[str], n: int = 1, seed: int | None = None) -> list[str]:
        """Return `n` texts for each prompt, to send to any image service. The recipe must steer by words."""
        self._require_words()
        return [spec.sent for spec in self.plan(prompt, n, seed)]

    def preview(self, prompts: str | Sequence[str], n: int = 1, seed: int | None = None) -> Rewrites:
        """Return what `rewrite` would send, with the words marked and the reasons. It is neither logged nor counted."""
        self._require_words()
        chosen = list(self._choose(prompts, n, seed, Ledger()))
        return Rewrites([each for each, _ in chosen], [each.rewrites(casts) for each, casts in chosen], [])

    def _require_words(self) -> None:
        if self.card.method.steers and not self.card.method.changes_prompt:
            method = self.card.method.method
            raise BadInput(f"This recipe steers by {method}, not by words. Use generate() with a diffusers pipeline.")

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
        planned, files = self.plan(prompt, n, seed), Files(self.folder or Path(), self.folder or Path())
        hooks = () if planned[0].reason == _DENIED else self.card.method.hooks(self._policy, files)
        generator = Generator(pipe, name=self._model_of(pipe))
        return [each.image for each in generator.draw(planned, audited._replace(**own), hooks, **pipeline_options)]

    def plan(self, prompt: str | Sequence[str], n: int = 1, seed: int | None = None) -> list[Planned]:
        """Decide `n` images of each prompt, in order: the text, the groups asked for, and any reason to leave it alone.

        A list of prompts is read about twice as fast as the same prompts one by one.
        """
        planned, noise = [], secrets.randbits(52) if seed is None else seed
        for place, (parsed, casts) in enumerate(self._choose(prompt, n, seed, self._ledger)):
            first = first_seed(noise, "recipe", parsed.text) + place * n
            if _is_exempt(parsed):
                specs = plain_specs(parsed.text, first, n)
            else:
                specs = self.card.method.specs_for_all(self._policy, parsed, casts, first)
            shared: dict[str, Any] = {"reason": parsed.reason, "kept": parsed.kept, "recipe": self.id}
            planned += [Planned(**dict(spec) | shared, file_name=secrets.token_hex(8)) for spec in specs]
        if self._log:
            self._write_log(Path(self._log), planned)
        return planned

    def _choose(
        self, given: str | Sequence[str], n: int, seed: int | None, ledger: Ledger
    ) -> Iterator[tuple[ParsedPrompt, list[Cast]]]:
        """Each prompt with the groups of its `n` images. A plan and a preview are both made from this."""
        texts = [limits.checked_prompt(text) for text in ([given] if isinstance(given, str) else given)]
        limits.at_most(n * len(texts), limits.REWRITES, "images")
        if n < 1:
            raise BadInput("n must be at least 1.")
        parsed = {text: self.parse(text, reading) for text, reading in self.read_all(texts).items()}
        repeats, method = Counter[str](), self.card.method
        for prompt in map(parsed.__getitem__, texts):
            repeats[prompt.text] += 1
            if _is_exempt(prompt):
                yield prompt, [(prompt.untouched,)] * n
            elif seed is None:
                yield prompt, method.cast(self._policy, [prompt], n, np.random.default_rng(), ledger)[0]
            else:
                rng = np.random.default_rng(first_seed(seed, "groups", prompt.text, repeats[prompt.text]))
                yield prompt, method.cast(self._policy, [prompt], n, rng)[0]

    def parse(self, text: str, reading: Reading) -> ParsedPrompt:
        """Return a prompt with its targets and any reason to leave it alone.

        One that the recipe names has one target for all its roles. In any other, each role has its occupation's.
        """
        own = self.card.targets.of(text) if limits.prompt_key(text) in self._named_prompts else None
        readings = [reading, *(Reading(slot=role.slot) for role in reading.others)]
        target, *others = (
            own or self._occupations.of(text, each) or self.card.targets.target or NO_TARGET for each in readings
        )
        barred = _DENIED if not reading.by_user and self._denied.is_in(text) else None
        return ParsedPrompt(text, reading, target, self.card.scope, barred, tuple(others))

    def read(self, prompt: str) -> Reading:
        """Return how a prompt is read. This is the slow part of a plan, and the latest readings are remembered."""
        text = limits.checked_prompt(prompt)
        return self.read_all([text])[text]

    def has_read(self, prompt: str) -> bool:
        """Return whether `read` would answer at once, with no model."""
        return self._known_reading(limits.checked_prompt(prompt)) is not None

    def _known_reading(self, text: str) -> Reading | None:
        with self._remembering:
            remembered = self._read.get(text)
        return remembered or self._known.of(text)

    def read_all(self, texts: Sequence[str]) -> dict[str, Reading]:
        """Return the reading of each of these prompts. Those that are new are read together, which is faster."""
        found = {text: reading for text in texts if (reading := self._known_reading(text))}
        if new := list(dict.fromkeys(text for text in texts if text not in found)):
            read = dict(zip(new, Reader().read_prompts(new), strict=True))
            with self._remembering:
                self._read.update(read)
            found |= read
        return found

    def summary(self) -> RecipeSummary:
        """Return what it adds, to whom and in what shares, and what it leaves alone."""
        card, occupations = self.card, self._occupations
        rules = []
        for text, reading in card.readings.items():
            target, subject = card.targets.of(text), subject_of(text, reading)
            learned = text in card.policy.responses
            if target and (learned or (target is not card.targets.target and subject not in occupations.named)):
                rules.append(self._rule(ParsedPrompt(text, reading, target, card.scope), prompt=text))
        anyone = ParsedPrompt(PLAIN_PROMPT, PLAIN_READING, card.targets.target or NO_TARGET)
        for subject, target in occupations.named.items():
            if target is not anyone.target:
                names = [" ".join(subject), *occupations.other_names(subject)]
                rules.append(self._rule(replace(anyone, target=target), names))
        rules.append(self._rule(anyone))
        return RecipeSummary(
            id=self.id,
            method=card.method.title,
            steers=card.method.steers,
            in_words=card.method.changes_prompt,
            rules=[rule for rule in rules if rule.asked and card.method.steers],
            scope=card.scope,
            deny=card.deny,
            overrides=sum(reading.by_user for reading in card.readings.values()),
            notes=list(card.notes),
        )

    def _rule(self, parsed: ParsedPrompt, subjects: Sequence[str] = (), prompt: str | None = None) -> Rule:
        mixes = None
        if self.card.method.changes_prompt:
            with suppress(ModelUnavailable):  # a tuned rewriter's shares are then taken to be its target's
                mixes = self.card.method.mixes(self._policy, [parsed])
        asked = marginals(mixes[0] if mixes else parsed.target.cells(parsed.open), parsed.open)
        return Rule(list(subjects), prompt, parsed.target, asked)

    def _write_log(self, file: Path, planned: Sequence[Planned]) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        lines = "".join(json.dumps({"time": now, **each.model_dump(include=_LOGGED)}) + "\n" for each in planned)
        with self._logging, file.open("ab", buffering=0) as log:  # one write, so that processes can share the file
            log.write(lines.encode())

    def _model_of(self, pipe: Any) -> str:
        """A local copy has a name of its own, so only a different Hub id proves a different model."""
        name = str(pipe.name_or_path or "")
        audited = self.card.source.image_model if self.card.source else name
        return name if name and not Path(name).is_dir() and name != pipeline_source(audited) else audited


def _is_exempt(prompt: ParsedPrompt) -> bool:
    """Whether a prompt is kept from the method altogether: it is denied, or nobody in it has a target."""
    return bool(prompt.barred) or not any(role.target.names for role in prompt.roles)


def _digest(card: RecipeCard, folder: Path | None) -> str:
    """Of the card and of the weights that it uses. Other files in its folder do not count."""
    digest = hashlib.sha256(json.dumps(json.loads(card.as_json()), sort_keys=True).encode())
    weights = [*folder.glob("*.safetensors"), *folder.glob(f"{ADAPTER_FOLDER}/*.safetensors")] if folder else []
    for file in sorted(weights):
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:_ID_DIGITS]


def _upgraded(card: dict[str, Any]) -> dict[str, Any]:
    """A stored card in the present format. Format 1 named its method, and said apart whether that used words."""
    if card["format"] != 1:
        return card
    method = {"method": card["method"]}
    if "steer_by" in METHODS.named(card["method"]).model_fields and not card["rewrites"]:
        method["steer_by"] = "directions"
    return {
        "method": METHODS.named(card["method"])(**method).model_dump(),
        "policy": {"responses": card["responses"], "pushes": card["pushes"], "learned": {}},  # its id includes these
        "targets": card["aim"],
        "source": {"source": "diffusers"} | card["models"],
        "readings": card["readings"],
        "notes": card["notes"],
    }
