"""Hugging Face's inference providers, and its inference endpoints."""

from typing import Any

from pydantic import Field

from evenhand.core.errors import BadInput
from evenhand.core.plan import Drawn, ImageSpec
from evenhand.core.sources.remote.base import TakesSampling

_REFUSALS = ("nsfw", "content_policy", "content policy", "moderat", "safety")


class HuggingFace(TakesSampling):
    """With an address, that endpoint is asked in place of a provider."""

    source: str = "hf"
    provider: str = Field(default="auto", title="Provider", description="Such as fal-ai, replicate or together.")

    title = "Hugging Face inference"
    paid = True
    url_variable, key_variable, default_url = "HF_INFERENCE_ENDPOINT", "HF_TOKEN", "https://router.huggingface.co"

    @property
    def key(self) -> str | None:
        from huggingface_hub import get_token

        return super().key or (get_token() if self._may_have_own_key else None)

    def load(self) -> None:
        if not self.key and self.address == self.default_url:
            raise BadInput(f"{self.title} needs a key. Run `hf auth login`, or type it under Model settings.")

    def request(self, spec: ImageSpec) -> Drawn:
        import httpx2
        from huggingface_hub import InferenceClient
        from huggingface_hub.errors import HfHubHTTPError

        where: dict[str, Any] = {"model": self.image_model, "provider": self.provider}
        if self.address != self.default_url:
            where = {"model": self.address}
        sampling: dict[str, Any] = {
            "num_inference_steps": self.steps,
            "guidance_scale": self.guidance,
            **self.dimensions,
        }
        try:
            # With no token at all, the client would send the one that this computer is logged in with.
            client = InferenceClient(**where, token=self.key or "none", timeout=self.timeout)
            image = client.text_to_image(spec.sent, negative_prompt=self.negative_prompt, seed=spec.seed, **sampling)
        except HfHubHTTPError as error:
            said = error.response.text
            if error.response.status_code in (400, 422) and any(word in said.lower() for word in _REFUSALS):
                return Drawn.refused(error.server_message or said[:300])
            raise self.failure(error.response) from None
        except TimeoutError:
            raise self.no_answer() from None
        except httpx2.TransportError:
            raise self.unreachable() from None
        except ValueError as error:  # such as a model that no provider serves
            raise BadInput(f"{self.title}: {error}") from None
        except OSError:
            return self.decoded(b"")
        return self.decoded(image)
