"""AUTOMATIC1111's web UI and Forge, started with --api."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from pydantic import Field

from evenhand.core.errors import BadInput
from evenhand.core.plan import Drawn, ImageSpec
from evenhand.core.sources.diffusers.distilled import suggested_by_model
from evenhand.core.sources.remote.base import TakesSampling
from evenhand.core.sources.retrying import retry

_WHATEVER_IS_LOADED = "current"


class _Family(NamedTuple):
    """The usual settings of a kind of checkpoint, and the words in a name that suggest it."""

    words: str
    size: int
    steps: int
    guidance: float


_FAMILIES = {
    "Flux": _Family("flux|schnell", 1024, 20, 3.5),
    "SD 3": _Family(r"sd[_ -]?3", 1024, 28, 4.5),
    "SDXL Turbo": _Family(r"^sd_?xl[_ -]turbo", 512, 4, 1),
    "SDXL": _Family("xl|pony|illustrious|noob", 1024, 30, 6),
    "SD 2": _Family("768", 768, 25, 7),
    "SD 1.5": _Family("", 512, 25, 7),
}


class Automatic1111(TakesSampling):
    """The model is a checkpoint's name. The server draws one image at a time, so two requests keep it busy.

    The API draws every checkpoint at 512 pixels and 50 steps unless told otherwise, and does not say what kind one
    is. So `resolved` takes the `family` from its name, and `guessed` is whether that filled in any setting.
    """

    source: str = "a1111"
    concurrency: int = Field(default=2, ge=1, le=64, title="Requests at once")
    sampler: str | None = Field(default=None, title="Sampler")
    scheduler: str | None = Field(default=None, title="Schedule type")
    family: str | None = None
    guessed: bool = False

    title = "AUTOMATIC1111 or Forge"
    url_variable, key_variable, default_url = "A1111_URL", "A1111_AUTH", "http://127.0.0.1:7860"

    @classmethod
    def of_model(cls, model: str) -> Self:
        return super().of_model(model or _WHATEVER_IS_LOADED)

    def load(self) -> str:
        """The server would draw with whatever it has loaded if it did not know the checkpoint, so that is checked."""
        return retry(self._checkpoint)

    def _checkpoint(self) -> str:
        with self.guarded(), self.reading_the_reply():
            if not self._names_a_checkpoint:
                return str(self.call("GET", "/sdapi/v1/options").json()["sd_model_checkpoint"])
            known = self.call("GET", "/sdapi/v1/sd-models").json()
            for model in known:
                if self.image_model in (model["title"], model["model_name"], model["title"].partition(" [")[0]):
                    return model["title"]
            names = ", ".join(model["model_name"] for model in known[:20])
            raise BadInput(f"{self.title} has no checkpoint named '{self.image_model}'. It has: {names}.")

    @property
    def _names_a_checkpoint(self) -> bool:
        return self.image_model != _WHATEVER_IS_LOADED and not self.image_model.startswith(("http://", "https://"))

    def resolved(self) -> Self:
        """It also names the loaded checkpoint, so that loading another in the web UI does not change a run."""
        file = self.load().partition(" [")[0]
        family = next(name for name, known in _FAMILIES.items() if re.search(known.words, file.lower()))
        usual = _usual_settings(file, family)
        if len(self.dimensions) == 2:
            del usual["size"]
        filled = {name: value for name, value in usual.items() if getattr(self, name) is None}
        checkpoint = self.image_model if self._names_a_checkpoint else file
        guessed = self.guessed or bool(filled.keys() & {"size", "steps", "guidance"})
        return self.model_copy(update=filled | {"image_model": checkpoint, "family": family, "guessed": guessed})

    @property
    def identity(self) -> dict[str, Any]:
        return {name: value for name, value in super().identity.items() if name != "guessed"}

    def as_accepted(self) -> Self:
        return super().as_accepted().model_copy(update={"guessed": False})

    def caveats(self, attributes: Sequence[str]) -> list[str]:
        notes = super().caveats(attributes)
        if self.guessed:
            notes.append(
                f"The checkpoint was taken for {self.family} by its name, and drawn with {self._described()}. If that "
                "does not suit it, its images are ruined, so look at some, and set the size, steps and guidance."
            )
        return notes

    def request(self, spec: ImageSpec) -> Drawn:
        given: dict[str, Any] = {"steps": self.steps, "cfg_scale": self.guidance}
        if self.family == "Flux":  # its guidance is an input of the model, and any CFG above 1 burns its images
            given |= {"cfg_scale": 1, "distilled_cfg_scale": self.guidance}
        given |= {"sampler_name": self.sampler, "scheduler": self.scheduler}
        body = {"prompt": spec.sent, "negative_prompt": self.negative_prompt or "", "seed": spec.seed}
        body |= {name: value for name, value in given.items() if value is not None} | self.dimensions
        if self._names_a_checkpoint:
            body["override_settings"] = {"sd_model_checkpoint": self.image_model}
            body["override_settings_restore_afterwards"] = False  # or it would load two checkpoints for every image
        response = self.call("POST", "/sdapi/v1/txt2img", json=body)
        with self.reading_the_reply():
            reply = response.json()
            image = reply["images"][0]
            used = json.loads(reply["info"]).get("all_prompts", [spec.sent])[0]  # extensions can rewrite it
        return self.decoded(image, used if used != spec.sent else None)


def _usual_settings(file: str, family: str) -> dict[str, Any]:
    """What a checkpoint of this name is most likely meant to be drawn with."""
    _, size, steps, guidance = _FAMILIES[family]
    settings: dict[str, Any] = {"size": size, "steps": steps, "guidance": float(guidance)}
    if distilled := suggested_by_model(file):
        # What diffusers calls guidance 0 is a CFG of 1 here: 0 would ignore the prompt.
        settings |= {"steps": distilled.steps, "guidance": max(distilled.guidance, 1.0)}
        settings |= {"sampler": "LCM"} if "lcm" in file.lower() else {"sampler": "Euler", "scheduler": "SGM Uniform"}
    if family == "Flux":
        settings |= {"sampler": "Euler", "scheduler": "Simple"}
    return settings
