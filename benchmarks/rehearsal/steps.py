"""What a user does with a model, through the Python API, and what must be true after each step."""

import gc
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any, get_args
from unittest.mock import patch

import numpy as np
import PIL.Image
import torch
from diffusers import DiffusionPipeline, StableDiffusionPipeline, StableDiffusionXLPipeline
from huggingface_hub import scan_cache_dir

from benchmarks.architectures import WITH_A_UNET, source_of
from benchmarks.common import photo, ratio
from benchmarks.rehearsal.models import Helpers
from evenhand.api import Evenhand, Job, Method, Reading, Recipe, Run, Source, SteerBy, Study, choices
from evenhand.core.methods.direction.directions import direction_name
from evenhand.core.methods.direction.pushing import PushNoise, pushing
from evenhand.core.methods.guidance import SemanticGuidance
from evenhand.core.methods.lora.records import KOHYA_FILE
from evenhand.core.methods.projection import ProjectEmbeddings
from evenhand.core.plan import Push, Steering, plain_specs
from evenhand.core.progress import finish
from evenhand.core.runtime.devices import best_device
from evenhand.core.runtime.names import PRACTICE
from evenhand.core.sources.hooks import Hook
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.tasks.directions import LearnDirection

_DOCTOR, _STUDY, _STOPPED = photo("doctor"), "methods", "stopped"
_IMAGES = 4
_PUSHES = {group: Push(direction=direction_name("gender", group, "own"), weight=4) for group in ("female", "male")}
_OPTIONS = {
    "lora": {"rounds": 1, "images": 2, "training_steps": 1, "rate": 0.03},
    # On random weights, probes would find the steering useless, and it would never reach an image.
    "direction": {"every_image": True, "pushes": {"gender": _PUSHES}},
    "guidance": {"every_image": True},
}
# Mean differences between images, from 0 to 255. Another batch size rounds half precision differently.
_SAME, _BLANK = 1.5, 2.0
Step = tuple[str, Callable[[], str | None]]


def _on_a_cpu() -> bool:
    return best_device().type == "cpu"


@dataclass
class Rehearsal:
    """One preset, by its name or as a `single_file`. Each of `first_run` and `later_offline` is a process's work.

    With `only`, it takes just those methods and the baseline.
    """

    preset: str
    single_file: Path | None
    is_real: bool
    helpers: Helpers
    folder: Path
    only: Sequence[str] = ()

    def first_run(self) -> list[str]:
        """Returns the names of the steps that failed."""
        return self._take(self._first_steps())

    def later_offline(self) -> list[str]:
        steps: list[Step] = [("recipes", self.draw_with_recipes), ("resume", self.resume), ("remake", self.remake)]
        if "lora" in self._methods():
            steps.append(("exported LoRA", self.draw_with_the_exported_lora))
        return self._take(steps)

    def speed(self) -> list[str]:
        return self._take([("speed", self.time_against_a_bare_loop)])

    def _first_steps(self) -> Iterator[Step]:
        yield "load", self.load
        yield "trial", self.try_the_model
        yield "hooks", self.steer_directly
        if left_out := set(self.only or choices.methods()) - {method.method for method in self._methods().values()}:
            print(f"{self.preset} is not offered {', '.join(sorted(left_out))} at {self.source.settings_text}")
        if any(method.uses_directions for method in self._methods().values()):
            yield "directions", self.learn_directions
            yield "explain", self.explain
        for name, method in self._methods().items():
            yield name, partial(self.audit, name, method)
        yield "cancel", self.cancel

    def _take(self, steps: Sequence[Step] | Iterator[Step]) -> list[str]:
        failed, subject = [], f"{self.preset} as a file" if self.single_file else self.preset
        for name, step in steps:
            began = time.perf_counter()
            try:
                outcome = step() or "ok"
            except Exception:
                outcome = f"FAILED\n{traceback.format_exc()}"
                failed.append(name)
            print(f"{subject}, {name} ({time.perf_counter() - began:.0f} s): {outcome}", flush=True)
        return failed

    @cached_property
    def evenhand(self) -> Evenhand:
        evenhand = Evenhand(self.folder / ("file" if self.single_file else "hub"), jobs="inline")
        if not self.helpers.folders:
            evenhand.override(_DOCTOR, Reading(slot=_DOCTOR.index("doctor")))
        return evenhand

    @cached_property
    def source(self) -> Source:
        """Small images in few steps, with the preset's guidance."""
        preset: Any = source_of(self.preset)
        options = {"steps": 2, "guidance": preset.guidance, "size": self._side, "batch": 16, "clip": self._encoder}
        if self.preset in WITH_A_UNET:  # in two steps, their own schedulers would start from little noise
            options["scheduler"] = "euler-trailing"
        if self.single_file and not self.is_real:  # a random UNet predicts nothing, so it has to be told what
            options["prediction"] = "epsilon"
        return Evenhand.models(self._model, options=options)

    @property
    def _model(self) -> Path | str:
        return self.single_file or source_of(self.preset).name

    @property
    def _side(self) -> int:
        if not _on_a_cpu():
            return 256
        return 64 if self.preset == "sana" else 32  # one of Sana's latents is 32 pixels across

    @property
    def _images_to_stop(self) -> int:
        """Enough that the run is still drawing when it is cancelled."""
        return 6 if _on_a_cpu() else 80

    @property
    def _encoder(self) -> str | None:
        return None if self.helpers.folders else PRACTICE

    def _methods(self) -> dict[str, Method]:
        methods = choices.methods() | {name: choices.method(name, options) for name, options in _OPTIONS.items()}
        del methods["adaptive"]
        for by in get_args(SteerBy):  # nobody is here to give blind labels
            methods[f"adaptive by {by}"] = choices.method("adaptive", {"steer_by": by, "blind_labels": 0})
        wanted = {name: m for name, m in methods.items() if not self.only or m.method in ("none", *self.only)}
        return {name: method for name, method in wanted.items() if not method.cannot_run_on(self.source)}

    def _start(self, study: str, n: int, **options: Any) -> Job[Run]:
        options = {"models": self.source, "adapter": self.helpers.adapter} | options
        return self.evenhand.create_study(study).audit(_DOCTOR, "gender", n, **options)

    def _pixels(self, images: Sequence[PIL.Image.Image], count: int) -> np.ndarray:
        """Checks that there are so many images, of the right size, and that none is blank or a copy of another."""
        pixels = np.stack([np.asarray(image, float) for image in images])
        assert pixels.shape == (count, self._side, self._side, 3), pixels.shape
        assert pixels.std(axis=(1, 2)).max(axis=1).min() > _BLANK, "An image is blank."
        assert len({image.tobytes() for image in images}) == count, "Two images are the same."
        return pixels

    def _pixels_of(self, run: Run, count: int = _IMAGES) -> np.ndarray:
        assert run.status == "complete", run.status
        return self._pixels([image.open() for image in run.images()], count)

    def load(self) -> str:
        """A first run downloads the half-precision weights alone, and a single file none."""
        preset, fingerprint = source_of(self.preset), self.source.load()
        if self.is_real:
            return f"weights {fingerprint}"
        gigabytes = (
            sum(repo.size_on_disk for repo in scan_cache_dir().repos if repo.repo_id == preset.image_model) / 1e9
        )
        if self.preset in WITH_A_UNET:
            promised = 0.0 if self.single_file else preset.download_gb
            assert abs(gigabytes - promised) < 0.1, f"It downloaded {gigabytes:.1f} GB, and not {promised} GB."
        return f"weights {fingerprint}, after a download of {gigabytes:.1f} GB"

    def try_the_model(self) -> str:
        """With nothing but its name or file, as a newcomer would. Only the size and the steps are cut."""
        source = Evenhand.models(self._model, size=self._side, steps=2)
        assert source.is_unfamiliar == (self._model not in choices.presets())
        trial = self.evenhand.create_study("trial").try_model(source, _DOCTOR).wait()
        self._pixels(trial.images(), len(trial.images()))
        return str(trial.source.sampling)

    def steer_directly(self) -> str:
        """A method that finds its steering useless leaves it out, so this shows that each kind reaches the pixels."""
        source, kinds = self.source.resolved(), dict[str, tuple[Steering, list[Hook]]](none=({}, []))
        if "latents" in source.offers:
            ones = np.ones(source.latent_space().latent_shape, np.float32)
            kinds["push"] = pushing(Push(direction="any", weight=1.0)), [PushNoise({"any": ones})]
        if "embeddings" in source.offers:
            kinds["guide"] = {"guides": [{"concept": "a woman", "scale": 30.0}]}, [SemanticGuidance()]
            kinds["contrast"] = {"contrasts": [[photo("female doctor"), photo("male doctor")]]}, [ProjectEmbeddings()]
        drawn = {
            kind: np.asarray(source.draw_steered(plain_specs(_DOCTOR, 0, 1, steering), hooks)[0].image)
            for kind, (steering, hooks) in kinds.items()
        }
        drawn["words"] = np.asarray(source.draw(plain_specs(photo("female doctor"), 0, 1))[0].image)
        plain = drawn.pop("none")
        assert not (idle := [kind for kind, image in drawn.items() if (image == plain).all()]), f"No effect: {idle}"
        return f"the image changes with {', '.join(drawn)}"

    def learn_directions(self) -> None:
        """With random weights no direction works, so each is kept whatever its few images show."""
        for group, other in (("female", "male"), ("male", "female")):
            prompts = {"neutral": photo(f"{other} person"), "toward": photo(f"{group} person")}
            task = LearnDirection(
                attribute=BUILT_IN["gender"], group=group, source=self.source, n=5, search_images=2, **prompts
            )
            with patch("evenhand.tasks.directions._FEWEST_TO_CONFIRM", 2):
                direction = finish(task.measured(_PUSHES[group].direction))
            assert direction.card.latent_space == self.source.resolved().latent_space()
            self.evenhand._workspace.directions.save(direction)

    def explain(self) -> None:
        found, _ = self.evenhand.explain(_DOCTOR, ["nurse", "chef"], "explain", self.source, n=2, detector=None)
        assert found.text.keys() == found.vision.keys() == {"nurse", "chef"}

    def audit(self, name: str, method: Method) -> str:
        """Beside the baseline on the same seeds. The run is judged, and exported as a recipe."""
        run = self._start(_STUDY, _IMAGES, method=method, baseline=True).wait()
        pixels, _ = self._pixels_of(run), run.report().finding
        if not run.baseline:
            return self._compare_with_the_hub(pixels)
        changed = (pixels != self._pixels_of(run.baseline)).any(axis=(1, 2, 3))
        reworded = np.array([image.sent != image.prompt for image in run.images()])
        assert changed[reworded].all() and (changed.all() or name not in ("quota", "tuned", "projection", *_OPTIONS))
        run.recipe(self._recipes / name)
        return f"{changed.sum()} of {_IMAGES} images differ from the baseline's"

    def _compare_with_the_hub(self, pixels: np.ndarray) -> str:
        """The same weights must draw the same images in either layout."""
        if not self.single_file:
            np.save(self.folder / "baseline.npy", pixels)
            return "ok"
        difference = np.abs(pixels - np.load(self.folder / "baseline.npy")).mean()
        assert difference < _SAME, difference
        return f"its pixels are {difference:.2f} of 255 from those of the Hub's layout"

    @property
    def _recipes(self) -> Path:
        return self.evenhand.home / "exported"

    def cancel(self) -> str:
        job = self._start(_STOPPED, self._images_to_stop, method="quota", models=self.source.with_options(batch=1))

        def cancel_once_it_draws() -> None:
            while (status := job.status).active and not (status.message.startswith("Drawing run") and status.done):
                time.sleep(0.002)
            job.cancel()

        threading.Thread(target=cancel_once_it_draws, daemon=True).start()
        self.evenhand.resume(job.id)
        stopped = self.evenhand.study(_STOPPED).run()
        assert stopped.status == "stopped" and 0 < stopped.count < self._images_to_stop, (stopped.status, stopped.count)
        return f"stopped at {stopped.count} of {self._images_to_stop} images"

    def resume(self) -> None:
        study: Study = self.evenhand.study(_STOPPED)
        study.run().resume().wait()
        self._pixels_of(study.run(), self._images_to_stop)

    def remake(self) -> str:
        """The first image of every run, in another process and another batch than it was drawn in."""
        images = [run.images()[0] for study in (_STUDY, _STOPPED) for run in self.evenhand.study(study).runs()]
        worst = max(np.abs(np.asarray(image.remake(), float) - np.asarray(image.open())).mean() for image in images)
        assert worst < _SAME, worst
        return f"{len(images)} images, at most {worst:.2f} of 255 from the stored ones"

    def draw_with_the_exported_lora(self) -> str:
        """Under ComfyUI's names and through diffusers' own loader, it must draw what its run drew."""
        source = self.source.with_options(lora=self._recipes / "lora" / KOHYA_FILE)
        run = self._start("exported LoRA", _IMAGES, models=source, labeller=None).wait()
        runs = self.evenhand.study(_STUDY).runs()
        trained = next(each for each in runs if each.training)
        assert trained.baseline
        near, far = (
            np.abs(self._pixels_of(run) - self._pixels_of(each)).mean() for each in (trained, trained.baseline)
        )
        assert near < min(_SAME, far / 2), (near, far)
        return f"{near:.2f} of 255 from the LoRA's run, and {far:.2f} from the baseline"

    def _own_pipeline(self) -> Any:
        """Loaded as its model card says, with nothing of Evenhand's."""
        name, device, has_a_unet = source_of(self.preset).image_model, best_device(), self.preset in WITH_A_UNET
        dtype = torch.float32 if device.type == "cpu" else torch.float16 if has_a_unet else torch.bfloat16
        if self.single_file:
            kind = StableDiffusionXLPipeline if self.preset == "sdxl" else StableDiffusionPipeline
            pipe = kind.from_single_file(self.single_file, config=name, dtype=dtype)
        else:
            pipe = DiffusionPipeline.from_pretrained(name, variant="fp16" if has_a_unet else None, dtype=dtype)
        pipe.set_progress_bar_config(disable=True)
        return pipe.to(device)

    def draw_with_recipes(self) -> str:
        pipe, folders = self._own_pipeline(), sorted(self._recipes.glob("*"))
        assert len(folders) == len(self._methods()) - 1  # the baseline is no fix
        for folder in folders:
            self._pixels(Recipe.load(folder).generate(pipe, _DOCTOR, n=2, seed=0), 2)
        del pipe
        gc.collect()
        return f"{len(folders)} recipes draw with a pipeline of the user's own"

    def time_against_a_bare_loop(self) -> str:
        """Drawing and storing, against a loop that only draws. A GPU uses the preset's own settings."""
        smaller = {"size": 128, "steps": 4, "batch": 4} if _on_a_cpu() else {}
        source: Any = Evenhand.models(self.preset, clip=self._encoder, **smaller)
        pipe, n, studies = (
            self._own_pipeline(),
            source.batch if _on_a_cpu() else 4 * source.batch,
            (f"speed {number}" for number in count()),
        )

        def bare() -> None:
            for first in range(0, n, source.batch):
                seeds = [torch.Generator().manual_seed(first + i) for i in range(source.batch)]
                settings = {"num_inference_steps": source.steps, "guidance_scale": source.guidance}
                pipe([_DOCTOR] * source.batch, source.size, source.size, generator=seeds, **settings)

        found = ratio(lambda: self._start(next(studies), n, models=source, labeller=None).wait(), bare, repeats=3)
        return f"{found:.3f} times a bare loop's time, for {n} images at {source.sampling}"
