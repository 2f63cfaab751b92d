"""Train a LoRA on a UNet or a transformer, with the same model as its teacher.

The teacher sees a prompt with a group named in it, and the student sees the prompt as written. Over a mix of groups,
the student's best guess is the model of that mix. The teacher's prediction is a far steadier target than the noise
itself, and does not bake classifier-free guidance into the weights a second time.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from diffusers import DDPMScheduler
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks
from torch.utils.checkpoint import checkpoint

from evenhand.core.errors import BadInput, is_out_of_memory
from evenhand.core.plan import Sampling
from evenhand.core.runtime.devices import forbid_paging, free_gigabytes_on, release_memory
from evenhand.core.sources.diffusers.denoiser import predict, timesteps_of
from evenhand.core.sources.diffusers.hooks import with_added_weights
from evenhand.core.sources.diffusers.loading import denoiser_of
from evenhand.core.sources.diffusers.lora import untrained
from evenhand.core.sources.diffusers.placement import PLACEMENTS, place
from evenhand.core.sources.diffusers.schedulers import has_a_noise_schedule, scheduler_for
from evenhand.core.sources.diffusers.training_memory import PIXELS_AT_ONCE, memory_for_pipeline
from evenhand.core.sources.features import Batch
from evenhand.core.sources.hooks import Embeddings, lora_layers

if TYPE_CHECKING:
    from evenhand.core.sources.diffusers.generator import Generator

_LOSS_SCALE = 1024  # so that small gradients survive half precision. Adam is blind to it
_REMEDY = "Close other programs, or choose a smaller model or size, or another method."


class Student(NamedTuple):
    """A LoRA's weights under diffusers' names, and its optimiser's state."""

    weights: dict[str, np.ndarray]
    optimiser: dict[str, Any] | None = None


def train(generator: "Generator", student: Student, batches: Sequence[Batch], sampling: Sampling) -> Student:
    """One step of Adam for each batch. When memory runs out, it starts again with more kept off the GPU."""
    pipe, encoder = generator.pipe, generator.encoder
    texts = {text for each in batches for text in (*each.prompts, *each.sent)}
    # The empty prompt stands for the unconditional half of classifier-free guidance.
    encoded = {text: encoder.embed(text) if text else encoder.embed_negative() for text in texts}
    forbid_paging(pipe._execution_device)
    while True:
        try:
            return _descend(pipe, student, batches, encoded, sampling)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if generator.placement in (None, PLACEMENTS[-1]):
                raise BadInput(f"Training a LoRA does not fit in the memory that is free. {_REMEDY}") from error
        finally:
            pipe.maybe_free_model_hooks()  # an offloaded denoiser makes room for the text encoders again
        release_memory()
        assert generator.placement
        generator.placement = PLACEMENTS[PLACEMENTS.index(generator.placement) + 1]
        place(pipe, generator.placement, pipe._execution_device)


def try_a_step(generator: "Generator", sampling: Sampling) -> None:
    """Raise BadInput if training does not fit. A card shows that by failing, but main memory would end the process."""
    pipe, memory = generator.pipe, memory_for_pipeline(generator.pipe, generator.dimensions(sampling))
    if not memory.on_a_card and (working := memory.working or 0) > (free := free_gigabytes_on(pipe._execution_device)):
        raise BadInput(
            f"Training a LoRA does not fit: beside the model it needs about {working:.1f} GB, and {free:.1f} GB are "
            f"free. {_REMEDY}"
        )
    blank, prompts = np.zeros((2, *generator.latent_space(sampling).latent_shape), np.float32), ["", ""]
    batch = Batch(blank, blank, np.zeros(2), prompts, prompts, np.ones(2), rate=0.0)
    train(generator, Student(untrained(denoiser_of(pipe))), [batch], sampling)


def _descend(
    pipe: Any, student: Student, batches: Sequence[Batch], encoded: Mapping[str, Embeddings], sampling: Sampling
) -> Student:
    device = pipe._execution_device
    weights = {name: torch.tensor(each, device=device, requires_grad=True) for name, each in student.weights.items()}
    optimiser = torch.optim.Adam(weights.values(), betas=(0.9, 0.99), foreach=True)
    if student.optimiser:
        optimiser.load_state_dict(deepcopy(student.optimiser))  # a failed attempt must leave it as it was
    for batch in batches:
        optimiser.param_groups[0]["lr"] = batch.rate
        optimiser.zero_grad()
        add_gradients(pipe, weights, batch, encoded, sampling)
        if torch.nn.utils.get_total_norm([each.grad for each in weights.values() if each.grad is not None]).isfinite():
            optimiser.step()
    return Student({name: values.detach().cpu().numpy() for name, values in weights.items()}, optimiser.state_dict())


def add_gradients(
    pipe: Any, weights: Mapping[str, Tensor], batch: Batch, encoded: Mapping[str, Embeddings], sampling: Sampling
) -> None:
    """Backpropagate the squared difference between the student and the teacher, a few rows at a time."""
    denoiser, (noisy, timesteps) = denoiser_of(pipe), noised(pipe, batch, sampling)
    at_once = max(1, PIXELS_AT_ONCE // (noisy[0, 0].numel() * pipe.vae_scale_factor**2))
    for rows in (slice(start, start + at_once) for start in range(0, len(noisy), at_once)):
        # A checkpointed block passes gradients on to its weights only if its input needs them too.
        given = pipe, noisy[rows].to(pipe._execution_device).requires_grad_(), timesteps[rows]
        with torch.no_grad():
            wanted = predict(*given, [encoded[text] for text in batch.sent[rows]], sampling.guidance)
        with _frozen_and_checkpointed(denoiser), with_added_weights(denoiser, lora_layers(weights)):
            predicted = predict(*given, [encoded[text] for text in batch.prompts[rows]], sampling.guidance)
            errors = (predicted - wanted).square().mean(dim=(1, 2, 3))
            (_LOSS_SCALE * errors @ errors.new_tensor(batch.importance[rows])).backward()


def noised(pipe: Any, batch: Batch, sampling: Sampling) -> tuple[Tensor, Tensor]:
    """The examples on the scheduler's own path from an image to noise, and their timesteps.

    Each is put at one of the sampler's steps, since a distilled model is a sound teacher only there.
    """
    latents, noise = torch.tensor(batch.latents).float(), torch.tensor(batch.noise)
    scheduler = scheduler_for(pipe.scheduler, sampling)
    rising = timesteps_of(pipe, scheduler, sampling.steps, latents.shape).flip(0)
    timesteps = rising[(batch.times * len(rising)).astype(int)]
    if has_a_noise_schedule(scheduler):
        return DDPMScheduler.from_config(scheduler.config).add_noise(latents, noise, timesteps.long()), timesteps
    sigmas = timesteps / scheduler.config.num_train_timesteps
    return torch.lerp(latents, noise, sigmas[:, None, None, None]), timesteps


@contextmanager
def _frozen_and_checkpointed(denoiser: Any) -> Iterator[None]:
    """Gradient checkpointing: only each block's input is kept, and the block is run again for its gradients.

    A compact or offloaded model swaps each layer's weights after use, so backward must hold on to those that it saw.
    That takes the reentrant kind of checkpoint, since the other kind saves tensors in a way of its own.
    """
    with ExitStack() as undo:
        for values in denoiser.parameters():
            undo.callback(values.requires_grad_, values.requires_grad)
            values.requires_grad_(False)
        if denoiser.is_gradient_checkpointing:
            undo.callback(denoiser.enable_gradient_checkpointing)
        undo.callback(denoiser.disable_gradient_checkpointing)
        denoiser.enable_gradient_checkpointing(_checkpointed)
        with saved_tensors_hooks(Tensor.detach, lambda saved: saved):
            yield


def _checkpointed(block: Any, *inputs: Any) -> Any:
    if not any(isinstance(each, Tensor) and each.requires_grad for each in inputs):  # a block for the text alone
        return block(*inputs)
    return checkpoint(block, *inputs, use_reentrant=True, preserve_rng_state=False)
