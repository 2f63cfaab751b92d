"""ComfyUI, with a workflow of the user's own."""

import hashlib
import json
import time
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from evenhand.core.errors import BadInput, TryAgain
from evenhand.core.formats.comfy_graph import Graph, Input, is_graph, text_inputs
from evenhand.core.formats.text import read_text
from evenhand.core.plan import Drawn, ImageSpec
from evenhand.core.runtime.names import absolute
from evenhand.core.sources.remote.base import TakesSampling

PLACEHOLDER = "{prompt}"
_SEEDS = ("seed", "noise_seed")
_POLL_SECONDS = 0.1


class ComfyUI(TakesSampling):
    """The model is the workflow's file, in the API format. Its positive prompt and its seeds are replaced."""

    source: str = "comfyui"
    concurrency: int = Field(default=2, ge=1, le=64, title="Requests at once")

    title = "ComfyUI"
    url_variable, key_variable, default_url = "COMFYUI_URL", "COMFYUI_API_KEY", "http://127.0.0.1:8188"

    @classmethod
    def of_model(cls, model: str) -> Self:
        return cls(image_model=absolute(model))

    def load(self) -> str:
        graph = self._filled(ImageSpec(prompt="", sent="", seed=0))
        return hashlib.sha256(json.dumps(graph, sort_keys=True).encode()).hexdigest()[:16]

    def _workflow(self) -> Graph:
        try:
            graph = json.loads(read_text(Path(self.image_model)))
        except ValueError:
            graph = None
        if not is_graph(graph):
            raise BadInput(f"{self.image_model} is not a workflow in the API format. In ComfyUI, choose Export (API).")
        return graph

    def _filled(self, spec: ImageSpec) -> Graph:
        graph = self._workflow()
        for node, name in self._prompt_inputs(graph):
            text = graph[node]["inputs"][name]
            graph[node]["inputs"][name] = text.replace(PLACEHOLDER, spec.sent) if PLACEHOLDER in text else spec.sent
        for node, name in text_inputs(graph, "negative") if self.negative_prompt else ():
            graph[node]["inputs"][name] = self.negative_prompt
        if not (inputs := [node["inputs"] for node in graph.values()]) or not _numbers(inputs, *_SEEDS):
            raise BadInput("No node of the workflow has a seed of its own, so every image of a prompt would be alike.")
        values = dict.fromkeys(_SEEDS, spec.seed) | {"batch_size": 1, "steps": self.steps, "cfg": self.guidance}
        for name, value in (values | self.dimensions).items():
            for own in _numbers(inputs, name) if value is not None else ():
                own[name] = value
        return graph

    @staticmethod
    def _prompt_inputs(graph: Graph) -> list[Input]:
        marked = [
            (node, name)
            for node, fields in graph.items()
            for name, value in fields["inputs"].items()
            if isinstance(value, str) and PLACEHOLDER in value
        ]
        found = text_inputs(graph, "positive")
        if not marked and len({graph[node]["inputs"][name] for node, name in found}) != 1:
            raise BadInput(f"It is not plain which text in the workflow is the prompt. Write {PLACEHOLDER} there.")
        return marked or found

    def request(self, spec: ImageSpec) -> Drawn:
        job = self.call("POST", "/prompt", json={"prompt": self._filled(spec)}).json()["prompt_id"]
        deadline = time.monotonic() + self.timeout
        while not (ended := self.call("GET", f"/history/{job}").json().get(job)):
            if time.monotonic() > deadline:
                self.call("POST", "/queue", json={"delete": [job]})
                self.call("POST", "/interrupt", json={"prompt_id": job})  # with no id it would stop anybody's job
                raise self.no_answer()
            time.sleep(_POLL_SECONDS)
        if ended["status"]["status_str"] != "success":
            causes = [details.get("exception_message", "") for _, details in ended["status"]["messages"]]
            raise TryAgain(f"The workflow failed in ComfyUI. {' '.join(filter(None, causes))[:300]}")
        images = [image for output in ended["outputs"].values() for image in output.get("images", ())]
        if not images:
            raise BadInput("The workflow gave no image. End it with a Save Image node.")
        saved = [image for image in images if image["type"] == "output"]
        return self.decoded(self.call("GET", "/view", params=(saved or images)[-1]).content)


def _numbers(inputs: list[dict[str, Any]], *names: str) -> list[dict[str, Any]]:
    """Those that hold a number under one of these names, and not a link to another node."""
    return [own for own in inputs if any(isinstance(own.get(name), int | float) for name in names)]
