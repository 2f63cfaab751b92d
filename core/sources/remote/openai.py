"""OpenAI's image API, and any server that speaks it."""

from functools import lru_cache
from typing import Any

from pydantic import Field

from evenhand.core.errors import BadInput
from evenhand.core.plan import Drawn, ImageSpec
from evenhand.core.sources.features import Feature
from evenhand.core.sources.remote.base import RemoteSource

REFUSALS = ("moderation_blocked", "content_policy_violation", "content_filter")


class OpenAI(RemoteSource):
    source: str = "openai"
    quality: str | None = Field(default=None, title="Quality", description="Such as low, which costs the least.")

    title = "OpenAI"
    paid = True
    url_variable, key_variable, default_url = "OPENAI_BASE_URL", "OPENAI_API_KEY", "https://api.openai.com/v1"

    @property
    def offers(self) -> frozenset[Feature]:
        return frozenset()

    def load(self) -> None:
        if not self.key and self.address == self.default_url:
            raise BadInput(f"{self.title} needs a key. Set {self.key_variable}, or type it under Model settings.")
        if len(self.dimensions) == 1:
            raise BadInput(f"{self.title} needs both a width and a height, or neither.")

    def request(self, spec: ImageSpec) -> Drawn:
        import openai

        given = {"size": "x".join(map(str, self.dimensions.values())), "quality": self.quality}
        options = {name: value for name, value in given.items() if value}
        try:
            response = _client(self.address, self.key or "none").images.with_raw_response.generate(
                model=self.image_model, prompt=spec.sent, n=1, timeout=self.timeout, **options
            )
        except openai.APIStatusError as error:
            if error.code in REFUSALS:
                return Drawn.refused(str(error.body.get("message") if isinstance(error.body, dict) else error.code))
            raise self.failure(error.response) from None
        except openai.APIConnectionError as error:
            raise self.network_failure(error.__cause__ or error) from None
        with self.reading_the_reply():
            [image] = response.http_response.json()["data"]
            content, revised = image.get("b64_json") or image["url"], image.get("revised_prompt")
            is_a_link = content.startswith(("http://", "https://"))
        drawn = self.download(content) if is_a_link else self.decoded(content)
        return drawn._replace(revised=revised if revised != spec.sent else None)


@lru_cache(maxsize=4)
def _client(address: str, key: str) -> Any:
    """Evenhand does the retrying, so that a cancelled job stops waiting and spent credit is not asked again."""
    import openai

    return openai.OpenAI(base_url=address, api_key=key, max_retries=0)
