"""Hugging Face's inference providers, and its inference endpoints."""

import json
from contextlib import suppress
from typing import Any

from pydantic import Field

from evenhand.core.errors import BadInput, TryAgain
from evenhand.core.plan import Drawn, ImageSpec
from evenhand.core.sources.remote.base import TakesSampling, http, is_moderation

_TASK = "text-to-image"


class HuggingFace(TakesSampling):
    """With an address, that endpoint is asked in place of a provider.

    `InferenceClient.text_to_image` asks, waits and downloads in one call, so a failed download could only be mended by
    paying again, and it drops a provider's reason for withholding an image. This takes its steps one by one.
    """

    source: str = "hf"
    provider: str = Field(default="auto", title="Provider", description="Such as fal-ai, replicate or wavespeed.")

    title = "Hugging Face inference"
    paid = True
    url_variable, key_variable, default_url = "HF_INFERENCE_ENDPOINT", "HF_TOKEN", "https://router.huggingface.co"

    @property
    def key(self) -> str | None:
        from huggingface_hub import get_token

        return super().key or (get_token() if self._may_have_own_key else None)

    def load(self) -> None:
        from huggingface_hub.inference._providers import PROVIDERS

        if self.address != self.default_url:
            return
        if self.provider not in (known := ["auto", *(name for name, tasks in PROVIDERS.items() if _TASK in tasks)]):
            raise BadInput(f"No provider named '{self.provider}' draws images. Choose one of: {', '.join(known)}.")
        if not self.key:
            raise BadInput(f"{self.title} needs a key. Run `hf auth login`, or type it under Model settings.")

    def request(self, spec: ImageSpec) -> Drawn:
        provider, request = self._prepared(spec)
        headers = {"accept": "image/png"} | request.headers
        response = http().post(request.url, json=request.json, headers=headers, timeout=self.timeout)
        if response.status_code in (400, 422) and is_moderation(response.text):
            return Drawn.refused(self.quoted(_error_in(response.content) or response.text))
        reply = self.checked(response).content
        if response.headers.get("content-type", "").startswith("image/"):
            return self.decoded(reply)
        if said := _error_in(reply):
            return self.refused_or_lost(said)
        result = self.collect(lambda: self._result(provider, request, reply))
        return self.refused_or_lost(result) if isinstance(result, str) else result

    def _prepared(self, spec: ImageSpec) -> tuple[Any, Any]:
        """The client's helper for the provider, and the request in that provider's own form."""
        import httpx2
        from huggingface_hub.errors import HfHubHTTPError
        from huggingface_hub.inference._providers import get_provider_helper

        model = self.image_model if self.address == self.default_url else self.address
        parameters = {"num_inference_steps": self.steps, "guidance_scale": self.guidance, **self.dimensions}
        parameters |= {"negative_prompt": self.negative_prompt, "seed": spec.seed}  # type: ignore[dict-item]
        try:
            provider = get_provider_helper(self.provider, _TASK, model)
            # With no token at all, the client would send the one that this computer is logged in with.
            return provider, provider.prepare_request(
                inputs=spec.sent, parameters=parameters, headers={}, model=model, api_key=self.key or "none"
            )
        except HfHubHTTPError as error:
            raise self.failure(error.response) from None
        except httpx2.TransportError:
            raise TryAgain("Could not reach the Hub, to ask which provider serves the model.") from None
        except ValueError as error:  # such as a model that no provider serves
            raise BadInput(f"{self.title}: {error}") from None

    def _result(self, provider: Any, request: Any, reply: bytes) -> Drawn | str:
        """Wait for the image and download it, or else return why the provider has none."""
        import httpx2

        try:
            content = provider.get_response(reply, request)
        except httpx2.HTTPError as error:
            raise TryAgain(f"The download failed ({type(error).__name__}).") from None
        except (TimeoutError, ValueError, LookupError, TypeError) as error:
            return str(error)
        return self.decoded(content)


def _error_in(reply: bytes) -> str | None:
    """Replicate answers a moderated image with success, no output and an `error`."""
    with suppress(ValueError, AttributeError):
        if error := json.loads(reply).get("error"):
            return str(error)
    return None
