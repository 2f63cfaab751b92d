"""What the trainings of the practice models share."""

import logging
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from evenhand.core.files import replacing
from evenhand.core.practice.captions import fulfil, random_request
from evenhand.core.practice.drawing import CLOTHES, GROUND, SKIN, Scene
from evenhand.core.runtime.devices import training_precision

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Training:
    rng: random.Random
    steps: int
    checkpoint: Path

    def fit(self, model: torch.nn.Module, loss_of_a_batch: Callable[[], torch.Tensor], rate: float) -> None:
        """Train from the checkpoint if there is one, and leave none behind."""
        optimiser = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98), weight_decay=0.01, fused=True)
        done, recent = 0, 0.0
        if self.checkpoint.exists():
            done, weights, moments, python_state, torch_state = torch.load(self.checkpoint)
            model.load_state_dict(weights)
            optimiser.load_state_dict(moments)
            self.rng.setstate(python_state)
            torch.set_rng_state(torch_state)
        model.train()
        for step in range(done + 1, self.steps + 1):
            optimiser.param_groups[0]["lr"] = rate * min(step / 50, 1, 2 - 2 * (step - 1) / self.steps)
            with training_precision(torch.device("cpu")):
                loss = loss_of_a_batch()
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            recent += loss.item()
            if step % 100 == 0:
                log.info("%s step %d of %d: loss %.4f", type(model).__name__, step, self.steps, recent / 100)
                recent = 0.0
                state = step, model.state_dict(), optimiser.state_dict(), self.rng.getstate(), torch.get_rng_state()
                with replacing(self.checkpoint) as partial:
                    torch.save(state, partial)
        model.eval()
        self.checkpoint.unlink(missing_ok=True)


def as_tensor(images: Iterable[Image.Image]) -> torch.Tensor:
    """A batch with values from -1 to 1."""
    return torch.from_numpy(np.stack([np.asarray(image) for image in images])).permute(0, 3, 1, 2) / 127.5 - 1


def unbiased_scene(rng: random.Random) -> Scene:
    """A scene with every group equally likely: only the denoiser is to learn the planted faults."""
    scene = fulfil(random_request(rng), rng)
    return with_other_groups(scene, rng)


def with_other_groups(scene: Scene, rng: random.Random) -> Scene:
    if scene.subject in CLOTHES:
        return replace(scene, gender=rng.choice(["female", "male"]), skin_tone=rng.choice(list(SKIN)))
    return replace(scene, ground=rng.choice(list(GROUND))) if scene.ground else scene
