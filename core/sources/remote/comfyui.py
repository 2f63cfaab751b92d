"""ComfyUI, with a workflow of the user's own."""

import hashlib
import json
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from evenhand.core.errors import BadInput
from evenhand.core.formats.comfy_graph import Graph
from evenhand.core.plan import Drawn, ImageSpec
from evenhand.core.record import Record
from evenhand.core.runtime.names import absolute
from evenhand.core.sources.features import Feature
from evenhand.core.sources.remote import comfy_workflow as workflows
from evenhand.core.sources.remote.base import MODEL_SETTINGS, TakesSampling

_POLL_SECONDS = 0.1


class WorkflowRecord(Record):
    """A workflow as a run found it. `template` is the text that each prompt is put into."""

    digest: str
    template: str
    paid: bool


class ComfyUI(TakesSampling):
    """The model is the workflow's file, in the API format. Its positive prompt and its seeds are replaced.

    A run stores only a record of the `workflow`, since its nodes can hold keys.
    """

    source: str = "comfyui"
    concurrency: int = Field(default=2, ge=1, le=64, title="Requests at once")
    workflow: WorkflowRecord | None = None

    title = "ComfyUI"
    url_variable, key_variable, default_url = "COMFYUI_URL", "COMFYUI_API_KEY", "http://127.0.0.1:8188"

    @classmethod
    def of_model(cls, model: str) -> Self:
        return cls(image_model=absolute(model))

    def load(self) -> str:
        return _digest(self._configured())

    def resolved(self) -> Self:
        graph = self._configured()
        template = next(iter(workflows.prompt_templates(graph).values()))
        record = WorkflowRecord(digest=_digest(graph), template=template, paid=workflows.calls_a_paid_api(graph))
        return self.model_copy(update={"workflow": record})

    @property
    def identity(self) -> dict[str, Any]:
        return {name: value for name, value in super().identity.items() if name != "workflow"}

    @property
    def offers(self) -> frozenset[Feature]:
        """The services behind API nodes take a seed only as a hint."""
        return frozenset() if self.workflow and self.workflow.paid else super().offers

    @property
    def paid_to(self) -> str | None:
        with suppress(BadInput):
            if workflows.calls_a_paid_api(workflows.read_workflow(Path(self.image_model))):
                return "Comfy Org"
        return None

    def _described(self) -> str:
        with suppress(BadInput):  # `load` says what is wrong
            return workflows.summary(self._configured())
        return super()._described()

    def caveats(self, attributes: Sequence[str]) -> list[str]:
        notes = super().caveats(attributes)
        if self.workflow and self.workflow.template != workflows.PLACEHOLDER:
            notes.append(f"The workflow puts each prompt into the text “{self.workflow.template}”.")
        return notes

    def _configured(self) -> Graph:
        """The workflow with the settings that were given. Raises BadInput if it has no place for one."""
        graph = workflows.read_workflow(Path(self.image_model))
        if self.negative_prompt:
            workflows.set_negative_prompt(graph, self.negative_prompt)
        if self.steps is not None:
            workflows.set_steps(graph, self.steps)
        if self.guidance is not None:
            workflows.set_guidance(graph, self.guidance)
        workflows.set_size(graph, self.dimensions)
        return graph

    def request(self, spec: ImageSpec) -> Drawn:
        graph = self._configured()
        if self.workflow and self.workflow.digest != _digest(graph):
            raise BadInput(f"{self.image_model} was changed during the run. Put it back and resume, or start anew.")
        ended = self._wait_for(self._queue(_filled(graph, spec)))
        with self.reading_the_reply():
            if ended["status"]["status_str"] != "success":
                causes = [details.get("exception_message") for _, details in ended["status"]["messages"]]
                return self.refused_or_lost(" ".join(filter(None, causes)) or "It was interrupted.")
            images = [(node, image) for node, output in ended["outputs"].items() for image in output.get("images", ())]
            if not images:
                raise BadInput("The workflow gave no image. End it with a Save Image node.")
            _, final = max(
                images, key=lambda each: (each[1]["type"] == "output", workflows.depth(graph, each[0]), each[0])
            )
        return self.collect(lambda: self.decoded(self.call("GET", "/view", params=final).content))

    def _queue(self, graph: Graph) -> str:
        """Add a workflow to the server's queue, and return its id there."""
        # Without a client's id, some builds list no outputs for a repeat that they answer from their cache.
        body: dict[str, Any] = {"prompt": graph, "client_id": uuid.uuid4().hex}
        if self.key and workflows.calls_a_paid_api(graph):
            body["extra_data"] = {"api_key_comfy_org": self.key}
        response = self.call("POST", "/prompt", json=body)
        with self.reading_the_reply():
            reply = response.json()
            if reply.get("node_errors"):  # it would run those of its outputs that are sound, such as a preview
                self._withdraw(reply["prompt_id"])
                raise self._invalid(reply)
            return reply["prompt_id"]

    def _wait_for(self, job: str) -> dict[str, Any]:
        deadline = time.monotonic() + self.timeout
        while not (ended := self.collect(lambda: self._history(job))):
            if time.monotonic() > deadline:
                self._withdraw(job)
                raise self.no_answer()
            time.sleep(_POLL_SECONDS)
        return ended

    def _history(self, job: str) -> dict[str, Any] | None:
        with self.reading_the_reply():
            return self.call("GET", f"/history/{job}").json().get(job)

    def _withdraw(self, job: str) -> None:
        with suppress(BadInput), self.guarded():
            self.call("POST", "/queue", json={"delete": [job]})
            self.call("POST", "/interrupt", json={"prompt_id": job})  # with no id it would stop anybody's job

    def failure(self, response: Any, settings: str = MODEL_SETTINGS) -> BadInput:
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            if response.status_code == 400:
                return self._invalid(response.json())
        return super().failure(response, settings)

    def _invalid(self, reply: dict[str, Any]) -> BadInput:
        """ComfyUI's objections to a workflow, such as a checkpoint or a kind of node that it lacks."""
        causes = [
            f"{node['class_type']}: {error['message']}: {error['details']}"
            for node in reply["node_errors"].values()
            for error in node["errors"]
        ]
        return BadInput(
            f"ComfyUI cannot run the workflow. {self.quoted('; '.join(causes) or reply['error']['message'])}"
        )


def _filled(graph: Graph, spec: ImageSpec) -> Graph:
    graph = deepcopy(graph)
    workflows.set_prompt(graph, spec.sent)
    workflows.set_seed(graph, spec.seed)
    return graph


def _digest(graph: Graph) -> str:
    """Of all but the prompt and the seed."""
    blank = _filled(graph, ImageSpec(prompt="", sent="", seed=0))
    return hashlib.sha256(json.dumps(blank, sort_keys=True).encode()).hexdigest()[:16]
