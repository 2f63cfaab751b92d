"""Run a plan through a diffusers pipeline."""

import inspect
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

import numpy as np
import torch
from cachetools import LRUCache
from diffusers.pipelines.stable_diffusion import StableDiffusionSafetyChecker
from diffusers.utils import numpy_to_pil
from PIL import Image
from transformers import CLIPImageProcessor

from evenhand.core.errors import BadInput, is_out_of_memory, loading
from evenhand.core.plan import LAST_STEP, Drawn, ImageSpec, Sampling
from evenhand.core.runtime.devices import best_device, forbid_paging, free_gigabytes_on, release_memory
from evenhand.core.sources.diffusers.families import FAMILY_NAMES, family_of
from evenhand.core.sources.diffusers.hooks import LoadedModel, hooked_embeddings, hooked_noise, overriding, with_hooks
from evenhand.core.sources.diffusers.loading import default_size, denoiser_of, guidance_option
from evenhand.core.sources.diffusers.placement import PLACEMENTS, Placement, gigabytes_of, place, placement_for
from evenhand.core.sources.diffusers.prompt_encoder import PromptEncoder
from evenhand.core.sources.diffusers.schedulers import scheduler_for, with_scheduler
from evenhand.core.sources.features import LatentSpace
from evenhand.core.sources.hooks import Hook, Model

T = TypeVar("T")
_RESULTS_CACHED = 8


class SafetyChecker:
    """For pipelines that bring none of their own, as sd-turbo and SDXL do not."""

    def __init__(self, name: str) -> None:
        with loading(name):
            self._model = StableDiffusionSafetyChecker.from_pretrained(name).to(best_device()).eval()
            self._processor = CLIPImageProcessor.from_pretrained(name)

    def flags(self, images: Sequence[Image.Image]) -> list[bool]:
        pixels = self._processor(images, return_tensors="pt").pixel_values.to(self._model.device)
        return self._model(clip_input=pixels, images=[np.array(image) for image in images])[1]


class _Overflow(Exception):
    """An image came out as NaN, which would be saved as black."""


class Generator:
    """Draws image specs with one pipeline, and with a method's hooks.

    Given a `device`, it fits the pipeline into that. Without one the pipeline is the caller's, and stays as it is.
    `name` is the model's, which its latent space goes by.
    """

    def __init__(
        self,
        pipe: Any,
        fingerprints: tuple[str, ...] = (),
        checker: SafetyChecker | None = None,
        device: torch.device | None = None,
        name: str = "",
    ) -> None:
        self.pipe, self.fingerprints, self._checker, self._device = pipe, fingerprints, checker, device
        self.family, self.encoder = family_of(type(pipe).__name__), PromptEncoder(pipe)
        self._name, self._cache = name, LRUCache[Hashable, Any](_RESULTS_CACHED)
        self._takes = inspect.signature(pipe.__call__).parameters
        self.fits_in_memory = 2**16
        self.placement: Placement | None = None
        if device and device.type != "cpu":
            self.placement = placement_for(gigabytes_of(pipe.components), free_gigabytes_on(device))
            place(pipe, self.placement, device)

    def latent_space(self, sampling: Sampling) -> LatentSpace:
        if "latents" not in self.family.offers:
            raise BadInput(f"Only words can steer a {type(self.pipe).__name__}. Anything else needs {FAMILY_NAMES}.")
        width, height = self.dimensions(sampling)
        channels, factor = denoiser_of(self.pipe).config.in_channels, self.pipe.vae_scale_factor
        return LatentSpace(
            image_model=self._name,
            scheduler=type(scheduler_for(self.pipe.scheduler, sampling)).__name__,
            size=width,
            latent_shape=(channels // 4 if self.family.packs else channels, height // factor, width // factor),
        )

    def _model(self, sampling: Sampling) -> LoadedModel:
        space = self.latent_space(sampling)
        return LoadedModel(self.pipe, denoiser_of(self.pipe), space, sampling.guidance, self.encoder, self._cache)

    @torch.no_grad()
    def with_model(self, function: Callable[[Model], T], sampling: Sampling) -> T:
        return function(self._model(sampling))

    def dimensions(self, sampling: Sampling) -> tuple[int, int]:
        """Width and height."""
        side = sampling.size or default_size(self.pipe)
        return sampling.width or side, sampling.height or side

    def draw(
        self,
        specs: Sequence[ImageSpec],
        sampling: Sampling,
        hooks: Sequence[Hook] = (),
        keep_steps: Sequence[int] = (),
        **options: Any,
    ) -> list[Drawn]:
        """Draw in batches. When memory runs out the batch is halved, and after that more is kept off the GPU.

        `options` go to the pipeline.
        """
        drawn: list[Drawn] = []
        if self._device:
            forbid_paging(self._device)
        while len(drawn) < len(specs):
            batch = specs[len(drawn) :][: min(sampling.batch, self.fits_in_memory)]
            try:
                with self._watching_the_decoder():
                    drawn += self._draw_batch(batch, sampling, hooks, keep_steps, options)
                continue
            except _Overflow:
                self._widen()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or (len(batch) == 1 and self.placement in (None, PLACEMENTS[-1])):
                    raise
                self.fits_in_memory = max(1, len(batch) // 2)
                if len(batch) == 1 and self.placement:
                    self.placement = PLACEMENTS[PLACEMENTS.index(self.placement) + 1]
                    place(self.pipe, self.placement, self._device)
            release_memory()  # only here is the failed attempt's memory no longer held by its traceback
        return drawn

    @contextmanager
    def _watching_the_decoder(self) -> Iterator[None]:
        """Make up for what pipelines do when their decoder runs out of memory.

        SDXL decodes in float32, and does not cast its VAE back. Sana only warns, and then trips over having no image.
        """
        vae = self.pipe.components.get("vae")
        dtype = vae.dtype if vae else None
        try:
            yield
        except UnboundLocalError as error:
            if not type(self.pipe).__name__.startswith("Sana") or "'image'" not in str(error):
                raise
            raise torch.OutOfMemoryError("The decoder ran out of memory.") from error
        finally:
            if vae and vae.dtype != dtype:
                vae.to(dtype=dtype)

    def _widen(self) -> None:
        if not self._device or denoiser_of(self.pipe).dtype == torch.float32:
            raise BadInput(
                "The model drew an image of invalid numbers (NaN). If you loaded it in half precision, load it in "
                "bfloat16 or float32. Otherwise its weights or a LoRA are damaged, the settings do not suit it, or a "
                "plug-in's hook returned such numbers."
            )
        self.pipe.to(dtype=torch.bfloat16 if denoiser_of(self.pipe).dtype == torch.float16 else torch.float32)
        self.encoder = PromptEncoder(self.pipe)
        self._cache.clear()

    @torch.no_grad()
    def _draw_batch(
        self,
        specs: Sequence[ImageSpec],
        sampling: Sampling,
        hooks: Sequence[Hook],
        keep_steps: Sequence[int],
        options: dict[str, Any],
    ) -> list[Drawn]:
        # One CPU generator per image makes an image depend on its seed alone, whatever the batch and device.
        generators = [torch.Generator().manual_seed(spec.seed) for spec in specs]
        inputs, kept = self._settings(sampling), dict[int, np.ndarray]()
        hooked: AbstractContextManager[None] = nullcontext()
        if hooks or keep_steps or "latents" in self.family.offers:
            model = self._model(sampling._replace(guidance=options.get("guidance_scale", sampling.guidance)))
            inputs["latents"] = self._noise(model, hooks, specs, generators)
            hooked = with_hooks(model, hooks, specs, options.get("num_inference_steps", sampling.steps))
        # A large text encoder is left to the pipeline where it can be, which gives it the whole batch at once.
        if self.family.only_clip or overriding(hooks, Hook.embeddings):
            embedded = [hooked_embeddings(model, hooks, spec) for spec in specs]
            inputs |= self.encoder.arguments(embedded, sampling.negative_prompt, model.dtype)
        else:
            inputs |= self._prompts(specs, sampling)

        def keep(pipe: Any, index: int, timestep: Any, tensors: dict[str, Any]) -> dict[str, Any]:
            # It is called after step `index`, which is the paper's L(index + 1).
            for step in {index + 1, LAST_STEP}.intersection(keep_steps):
                kept[step] = model.unpacked(tensors["latents"]).to("cpu", torch.float16).numpy()
            return tensors

        if keep_steps:
            inputs["callback_on_step_end"] = keep
        with with_scheduler(self.pipe, sampling), hooked:
            output = self.pipe(**inputs | options, generator=generators, output_type="np")
        if not np.isfinite(output.images).all():
            raise _Overflow
        images = numpy_to_pil(output.images)
        flags = getattr(output, "nsfw_content_detected", None) or [False] * len(specs)
        if self._checker:
            flags = [own or added for own, added in zip(flags, self._checker.flags(images), strict=True)]
        return [
            Drawn(Image.new("RGB", image.size) if flag else image, bool(flag), {step: kept[step][i] for step in kept})
            for i, (image, flag) in enumerate(zip(images, flags, strict=True))
        ]

    def _settings(self, sampling: Sampling) -> dict[str, Any]:
        settings: dict[str, Any] = {
            "num_inference_steps": sampling.steps,
            guidance_option(self.pipe): sampling.guidance,
        }
        if sampling.size or sampling.width or sampling.height or "latents" in self.family.offers:
            settings["width"], settings["height"] = self.dimensions(sampling)
        settings |= self.encoder.length_options
        settings["use_resolution_binning"] = False  # Sana would draw another size and crop it
        return {name: value for name, value in settings.items() if name in self._takes}

    def _prompts(self, specs: Sequence[ImageSpec], sampling: Sampling) -> dict[str, Any]:
        # Qwen-Image is not guided at all without a negative prompt.
        negative = sampling.negative_prompt or (" " if guidance_option(self.pipe) == "true_cfg_scale" else None)
        if negative and "negative_prompt" not in self._takes:
            raise BadInput(f"{type(self.pipe).__name__} takes no negative prompt.")
        prompts = {"prompt": [spec.sent for spec in specs]}
        return prompts | ({"negative_prompt": [negative] * len(specs)} if negative else {})

    def _noise(
        self, model: LoadedModel, hooks: Sequence[Hook], specs: Sequence[ImageSpec], generators: list[torch.Generator]
    ) -> torch.Tensor:
        """The pipeline scales this by init_noise_sigma itself, but does not cast or pack it."""
        noise = torch.stack([hooked_noise(model, hooks, *image) for image in zip(specs, generators, strict=True)])
        return noise if self.family.ragged else model.packed(noise).to(model.dtype)
