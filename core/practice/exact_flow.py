"""The flow that a perfect model of the practice drawings would follow.

Over a finite set of drawings the velocity has a closed form: it points at the posterior mean of the clean latent. As a
training target that has none of the variance of a single drawing's velocity (Xu et al., 2023, "Stable Target Field"),
so a small model learns the planted shares in minutes.
"""

import random
from collections import Counter
from collections.abc import Sequence

import torch
from diffusers import AutoencoderKL, FluxPipeline

from evenhand.core.practice.captions import fulfil
from evenhand.core.practice.drawing import Scene, draw
from evenhand.core.practice.fitting import as_tensor

_DRAWINGS_A_SCENE = 32
_DRAWS_A_REQUEST = 20_000


class ExactFlow:
    """`latents` has a row for each drawing, packed as Flux packs it and then flattened.

    `priors` has a row for each request, with the chance of each drawing. Noise levels (`sigmas`) are columns.
    """

    @torch.no_grad()
    def __init__(self, vae: AutoencoderKL, requests: Sequence[Scene], rng: random.Random) -> None:
        counts = [Counter(fulfil(request, rng) for _ in range(_DRAWS_A_REQUEST)) for request in requests]
        scenes = sorted(set().union(*counts), key=repr)
        chances = torch.tensor([[count[scene] for scene in scenes] for count in counts]) / _DRAWS_A_REQUEST
        self.priors = chances.repeat_interleave(_DRAWINGS_A_SCENE, dim=1) / _DRAWINGS_A_SCENE
        drawings = (as_tensor(draw(scene, rng.getrandbits(32)) for _ in range(_DRAWINGS_A_SCENE)) for scene in scenes)
        latents = torch.cat([vae.encode(images).latent_dist.mean for images in drawings]) * vae.config.scaling_factor
        self.latents = FluxPipeline._pack_latents(latents, *latents.shape).flatten(1)
        self._squared_norms = self.latents.square().sum(dim=1)

    def velocity(self, noisy: torch.Tensor, sigmas: torch.Tensor, priors: torch.Tensor) -> torch.Tensor:
        """The expected noise minus the expected clean latent."""
        signal = 1 - sigmas
        likelihood = (signal * (noisy @ self.latents.T) - signal**2 / 2 * self._squared_norms) / sigmas**2
        posterior = likelihood.masked_fill(priors == 0, -torch.inf).add(priors.clamp(min=1e-12).log()).softmax(dim=1)
        posterior[posterior < 1e-9] = 0  # denormal numbers make a matrix product many times slower
        return (noisy - posterior @ self.latents) / sigmas

    def sample(self, noise: torch.Tensor, priors: torch.Tensor, sigmas: torch.Tensor) -> torch.Tensor:
        """Where each noise ends, by Euler's method through falling noise levels."""
        latents = noise
        for sigma, following in zip(sigmas, [*sigmas[1:], 0.0], strict=True):
            latents = latents + (following - sigma) * self.velocity(latents, sigma, priors)
        return latents
