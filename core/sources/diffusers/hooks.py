"""Apply hooks to a diffusers pipeline, for one batch."""

from collections.abc import Callable, Hashable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial, wraps
from itertools import count
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate.utils import align_module_device
from torch import Tensor

from evenhand.core.errors import BadInput
from evenhand.core.plan import ImageSpec
from evenhand.core.sources.diffusers.denoiser import Predictor, predictor
from evenhand.core.sources.diffusers.families import Family, family_of
from evenhand.core.sources.diffusers.prompt_encoder import PromptEncoder
from evenhand.core.sources.features import LatentSpace
from evenhand.core.sources.hooks import Embeddings, Hook, LowRank, Step

T = TypeVar("T")


@dataclass
class LoadedModel:
    """Implements `Model`, which says what each member means."""

    pipe: Any
    denoiser: Any
    latent_space: LatentSpace
    guidance: float
    encoder: PromptEncoder
    cache: MutableMapping[Hashable, Any]

    def embed(self, prompt: str) -> Embeddings:
        tokens, pooled, mask = self.encoder.embed(prompt)
        copy = partial(Tensor.to, dtype=torch.float32, copy=True)
        return Embeddings(
            copy(tokens), None if pooled is None else copy(pooled), None if mask is None else mask.clone()
        )

    def summaries(self, prompt: str) -> list[np.ndarray]:
        return self.encoder.summaries(prompt)

    def predict(self, latents: Tensor, timestep: Any, prompts: Sequence[Embeddings]) -> Tensor:
        return self._predict(latents, torch.as_tensor(timestep).expand(len(latents)), prompts)

    @cached_property
    def _predict(self) -> Predictor:
        return predictor(self.pipe, self.guidance)

    def weight(self, layer: str) -> Tensor:
        found = _linear_layer(self.denoiser, layer)
        with align_module_device(found := getattr(found, "base_layer", found)):  # peft wraps a layer that has a LoRA
            return found.weight.detach().to("cpu", torch.float32, copy=True)

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self.cache:
            self.cache[key] = compute()
        return self.cache[key]

    @cached_property
    def dtype(self) -> torch.dtype:
        return self.denoiser.dtype

    def packed(self, latents: Tensor) -> Tensor:
        """As the pipeline holds them."""
        return self.pipe._pack_latents(latents, *latents.shape) if self.family.packs else latents

    def unpacked(self, latents: Tensor) -> Tensor:
        _, height, width = self.latent_space.latent_shape
        return self.pipe._unpack_latents(latents, height, width, 1) if self.family.packs else latents

    @property
    def family(self) -> Family:
        return family_of(type(self.pipe).__name__)


def overriding(hooks: Sequence[Hook], method: Callable[..., Any]) -> list[Hook]:
    """Those that have their own version of one of `Hook`'s methods."""
    return [hook for hook in hooks if getattr(type(hook), method.__name__) is not method]


def hooked_noise(model: LoadedModel, hooks: Sequence[Hook], spec: ImageSpec, generator: torch.Generator) -> Tensor:
    noise = torch.randn(model.latent_space.latent_shape, generator=generator)
    for hook in hooks:
        noise = _like(noise, hook.noise(noise, spec, model), hook, "noise")
    return noise


def hooked_embeddings(model: LoadedModel, hooks: Sequence[Hook], spec: ImageSpec) -> Embeddings:
    embeddings = model.embed(spec.sent)
    for hook in hooks:
        given, changed = embeddings, hook.embeddings(embeddings, spec, model)
        if not isinstance(changed, Embeddings):
            raise BadInput(f"{type(hook).__name__}.embeddings must return Embeddings, not {type(changed).__name__}.")
        tokens = changed.tokens if model.family.ragged else given.tokens  # only there may their number change
        pairs = zip(given._replace(tokens=tokens), changed, strict=True)
        embeddings = Embeddings._make(
            None if old is None else _like(old, new, hook, "embeddings") for old, new in pairs
        )
    return embeddings


@contextmanager
def with_hooks(model: LoadedModel, hooks: Sequence[Hook], specs: Sequence[ImageSpec], steps: int) -> Iterator[None]:
    """Apply their weights, whatever they attach, and their predictions, and take all of that away again."""
    with ExitStack() as applied:
        for hook in hooks:
            applied.enter_context(with_added_weights(model.denoiser, hook.weights(model)))
            attached = hook.attach(specs, model)
            for each in [attached] if isinstance(attached, AbstractContextManager) else attached:
                applied.enter_context(each)
        if predicting := overriding(hooks, Hook.prediction):
            applied.enter_context(_with_predictions(model, predicting, specs, steps))
        yield


@contextmanager
def with_added_weights(denoiser: Any, changes: Mapping[str, Tensor | np.ndarray | LowRank]) -> Iterator[None]:
    """Have linear layers act as if these were added to their weights, which may be offloaded or in 16 bits."""

    def add(factors: Sequence[Tensor], _: Any, inputs: Any, output: Tensor) -> Tensor:
        change = inputs[0]
        for factor in reversed(factors):
            change = change @ factor.to(output).T
        return output + change

    with ExitStack() as added:
        for name, change in changes.items():
            factors = [torch.as_tensor(each) for each in (change if isinstance(change, LowRank) else [change])]
            layer, shape = _linear_layer(denoiser, name), (len(factors[0]), factors[-1].shape[-1])
            if shape != (own := (layer.out_features, layer.in_features)):
                raise BadInput(f"These weights are for another kind of model: {name} has the shape {own}, not {shape}.")
            added.enter_context(layer.register_forward_hook(partial(add, factors)))
        yield


def _linear_layer(denoiser: Any, name: str) -> Any:
    try:
        layer = denoiser.get_submodule(name)
    except AttributeError:
        layer = None
    if not isinstance(getattr(layer, "base_layer", layer), torch.nn.Linear):
        raise BadInput(f"These weights are for another kind of model: this one has no linear layer {name}.")
    return layer


@contextmanager
def _with_predictions(
    model: LoadedModel, hooks: Sequence[Hook], specs: Sequence[ImageSpec], steps: int
) -> Iterator[None]:
    """Each family combines its denoiser's outputs in its own way, but all hand the result to their scheduler."""
    scheduler, indices = model.pipe.scheduler, count()
    own_step, memories = scheduler.step, [dict[str, Any]() for _ in hooks]
    scaled = getattr(scheduler, "scale_model_input", lambda latents, _: latents)

    @wraps(own_step)  # a pipeline reads its signature to see whether it takes a generator
    def step(predicted: Tensor, timestep: Any, latents: Tensor, *more: Any, **options: Any) -> Any:
        given, prediction = (
            model.unpacked(each).to(torch.float32, copy=True) for each in (scaled(latents, timestep), predicted)
        )
        index = next(indices)
        for hook, memory in zip(hooks, memories, strict=True):
            changed = hook.prediction(Step(model, specs, index, steps, timestep, given, prediction, memory))
            prediction = _like(prediction, changed, hook, "prediction")
        return own_step(model.packed(prediction).to(predicted.dtype), timestep, latents, *more, **options)

    was_replaced, scheduler.step = "step" in vars(scheduler), step
    try:
        yield
    finally:
        del scheduler.step
        if was_replaced:  # by the pipeline's owner
            scheduler.step = own_step


def _like(given: Tensor, returned: Any, hook: Hook, method: str) -> Tensor:
    """What a hook returned, with the type and device of what it was given."""
    if (shape := getattr(returned, "shape", None)) != given.shape:
        found = type(returned).__name__ if shape is None else tuple(shape)
        raise BadInput(
            f"{type(hook).__name__}.{method} must return a tensor of shape {tuple(given.shape)}, not {found}."
        )
    return torch.as_tensor(returned).to(given)
