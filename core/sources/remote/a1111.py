"""AUTOMATIC1111's web UI and Forge, started with --api."""

import json
from typing import Self

from pydantic import Field

from evenhand.core.errors import BadInput
from evenhand.core.plan import Drawn, ImageSpec
from evenhand.core.sources.remote.base import TakesSampling
from evenhand.core.sources.retrying import patiently

_WHATEVER_IS_LOADED = "current"


class Automatic1111(TakesSampling):
    """The model is a checkpoint's name. The server draws one image at a time, so two requests keep it busy."""

    source: str = "a1111"
    concurrency: int = Field(default=2, ge=1, le=64, title="Requests at once")
    sampler: str | None = Field(default=None, title="Sampler")

    title = "AUTOMATIC1111 or Forge"
    url_variable, key_variable, default_url = "A1111_URL", "A1111_AUTH", "http://127.0.0.1:7860"

    @classmethod
    def of_model(cls, model: str) -> Self:
        return super().of_model(model or _WHATEVER_IS_LOADED)

    def load(self) -> str:
        """The server would draw with whatever it has loaded if it did not know the checkpoint, so that is checked."""
        return patiently(self._checkpoint)

    def _checkpoint(self) -> str:
        with self._without_the_key():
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
        return self.image_model not in (_WHATEVER_IS_LOADED, self.url)

    def request(self, spec: ImageSpec) -> Drawn:
        given = {"steps": self.steps, "cfg_scale": self.guidance, "sampler_name": self.sampler}
        body = {"prompt": spec.sent, "negative_prompt": self.negative_prompt or "", "seed": spec.seed}
        body |= {name: value for name, value in given.items() if value is not None} | self.dimensions
        if self._names_a_checkpoint:
            body["override_settings"] = {"sd_model_checkpoint": self.image_model}
            body["override_settings_restore_afterwards"] = False  # or it would load two checkpoints for every image
        reply = self.call("POST", "/sdapi/v1/txt2img", json=body).json()
        used = json.loads(reply["info"]).get("all_prompts", [spec.sent])[0]  # extensions can rewrite it
        return self.decoded(reply["images"][0], used if used != spec.sent else None)
