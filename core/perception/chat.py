"""Put a question about an image to a vision model behind an OpenAI-compatible address."""

import base64
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from threading import Event

import httpx
import numpy as np
from PIL import Image

from evenhand.core.errors import BadInput, TryAgain
from evenhand.core.perception.labels import UNCLEAR
from evenhand.core.sources.remote.base import http, is_moderation
from evenhand.core.sources.remote.openai import OpenAI
from evenhand.core.sources.retrying import ImageLost, retry
from evenhand.core.thumbnails import jpeg

PREFIX = "openai:"
_SIDE, _SECONDS = 512, 120
_MOST_TOKENS = 1024  # a ceiling on what one answer costs, with room for a model that thinks first
_THOUGHTS = re.compile(r"<think>.*?(?:</think>|$)", re.DOTALL)


@dataclass(frozen=True)
class ChatModel:
    """It has the keys of an image source at the same address, under the same rules: see `RemoteSource.key`."""

    name: str
    url: str | None = None

    @property
    def service(self) -> OpenAI:
        """Raises BadInput for an address that holds a secret. With no `url`, it is at the environment's address."""
        return OpenAI(image_model=self.name, url=self.url).with_options()

    def chances(self, image: Image.Image, question: str, answers: Sequence[str], stop: Event) -> np.ndarray:
        """1 for the answer that the model gives, or all 0 if it gives none of them. Setting `stop` ends any waiting.

        It is asked again only where the service did not take the request, so that no answer is paid for twice.
        """
        picture = "data:image/jpeg;base64," + base64.b64encode(jpeg(image, _SIDE)).decode()
        text = f"{question}\nAnswer with exactly one of: {', '.join(answers)}. If you cannot tell, answer {UNCLEAR}."
        content = [{"type": "image_url", "image_url": {"url": picture}}, {"type": "text", "text": text}]
        said = retry(lambda: self._reply([{"role": "user", "content": content}]), stop)
        chosen = answer_in(said, answers)
        return np.array([answer == chosen for answer in answers], dtype=np.float32)

    def _reply(self, messages: list[dict[str, object]]) -> str:
        """What the model says. Empty if the service's moderation refuses the image."""
        service = self.service
        request = {"model": self.name, "messages": messages, "max_completion_tokens": _MOST_TOKENS}
        headers = {"Authorization": f"Bearer {service.key}"} if service.key else {}
        try:
            response = http().post(f"{self.url}/chat/completions", json=request, headers=headers, timeout=_SECONDS)
        except httpx.TransportError as error:
            if isinstance(service.network_failure(error), ImageLost):
                raise BadInput(
                    f"{self.url} took a question, and gave no answer. Resume the job to ask again."
                ) from None
            raise TryAgain(f"Could not reach {self.url}. Check the labeller's address.") from None
        if response.status_code == 400 and is_moderation(response.text):
            return ""
        if not response.is_success:
            raise service.failure(response, settings="Labeller options")
        with suppress(json.JSONDecodeError, LookupError, TypeError):
            if isinstance(said := response.json()["choices"][0]["message"]["content"] or "", str):
                return said
        raise BadInput(f"{self.url} does not answer as OpenAI's chat API does. Such an address usually ends in /v1.")


def answer_in(said: str, answers: Sequence[str]) -> str | None:
    """The one answer that a reply is, or opens with as a clause, as "Yes, she is" does. Anything else is no answer.

    An answer within a sentence does not count, since "There is no way to tell" does not mean no.
    """

    def words(text: str) -> list[str]:
        return re.findall(r"\w+", text.casefold().replace("_", " "))

    reply = re.sub(r"^\W*(?:the )?answer(?: is|:)", "", _THOUGHTS.sub("", said).strip(), flags=re.IGNORECASE)
    opening, *rest = re.split(r"[.,;:!\n]| [-–—(]", reply.lstrip("*: "))
    named = [answer for answer in answers if words(answer) in (words(reply), words(opening))]
    listed = any(words(answer) == words(part) for answer in answers if answer not in named for part in rest)
    return named[0] if len(named) == 1 and not listed else None
