"""The base of every source that is reached over the network."""

import base64
import io
import os
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

import httpx
from PIL import Image
from pydantic import Field, field_validator

from evenhand.core.errors import BadInput, TryAgain
from evenhand.core.plan import Drawn, ImageSpec
from evenhand.core.sources.base import Source

# The keys that were typed into this process, by kind of source and address. They are never stored.
_TYPED_KEYS: dict[tuple[str, str], str] = {}
_LONGEST_REPLY = 300


class RemoteSource(Source):
    """Asks for one image a request, with up to `concurrency` requests under way.

    Its address is `url`, else the environment's `url_variable`, else `default_url`. Its key is the one typed for that
    address, else the environment's `key_variable`.
    """

    batch: int = Field(default=1, ge=1, le=1)
    url: str | None = Field(default=None, title="Address")
    concurrency: int = Field(default=8, ge=1, le=64, title="Requests at once")
    timeout: float = Field(default=300, gt=0, title="Seconds to wait for an image")
    size: int | None = Field(default=None, ge=8, le=8192, title="Size")
    width: int | None = Field(default=None, ge=8, le=8192, title="Width")
    height: int | None = Field(default=None, ge=8, le=8192, title="Height")

    remote = True
    url_variable: ClassVar[str]
    key_variable: ClassVar[str]
    default_url: ClassVar[str]

    @field_validator("url")
    @classmethod
    def _holds_no_secret(cls, url: str | None) -> str | None:
        """An address is stored with each run."""
        if url and ((parts := urlsplit(url)).scheme not in ("http", "https") or not parts.hostname):
            raise BadInput("An address starts with http:// or https://.")
        if url and (parts.username or parts.query):
            raise BadInput(f"An address is stored, so it may hold no password or query. Use {cls.key_variable}.")
        return url.rstrip("/") if url else None

    @classmethod
    def of_model(cls, model: str) -> Self:
        if model.startswith(("http://", "https://")):
            return cls.model_validate({"image_model": cls._holds_no_secret(model), "url": model})
        return super().of_model(model)

    @property
    def name(self) -> str:
        return f"{self.source}:{self.image_model}"

    @property
    def at_once(self) -> int:
        return self.concurrency

    @property
    def address(self) -> str:
        return self.url or self._own_address

    @property
    def _own_address(self) -> str:
        return (os.environ.get(self.url_variable) or self.default_url).rstrip("/")

    @property
    def key(self) -> str | None:
        """The environment's key goes only to the environment's address, since a restored study can name any other."""
        from_the_environment = os.environ.get(self.key_variable, "").strip() if self._may_have_own_key else ""
        return _TYPED_KEYS.get((self.source, self.address)) or from_the_environment or None

    @property
    def _may_have_own_key(self) -> bool:
        return self.address == self._own_address

    def use_key(self, key: str) -> None:
        """Keep a key for this address, in this process's memory only."""
        if not (key := key.strip()).isascii() or not key.isprintable():
            raise BadInput("The key has a character that no key has. Copy it again.")
        _TYPED_KEYS[self.source, self.address] = key

    @property
    def dimensions(self) -> dict[str, int]:
        """Whichever of `width` and `height` are set."""
        sides = {"width": self.width or self.size, "height": self.height or self.size}
        return {name: side for name, side in sides.items() if side}

    @abstractmethod
    def request(self, spec: ImageSpec) -> Drawn:
        """Ask for one image, once."""

    def draw(self, specs: Sequence[ImageSpec]) -> list[Drawn]:
        with self._without_the_key():
            drawn = [self.request(spec) for spec in specs]
        return [each._replace(refusal=self._hidden(each.refusal), revised=self._hidden(each.revised)) for each in drawn]

    @contextmanager
    def _without_the_key(self) -> Iterator[None]:
        """A service may quote the key in an error, and errors are stored with their jobs."""
        try:
            yield
        except BadInput as error:
            error.args = (self._hidden(str(error)),)
            raise error from None
        except httpx.TimeoutException:
            raise self.no_answer() from None
        except httpx.TransportError:
            raise self.unreachable() from None
        except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            raise TryAgain(f"{self.title} gave a reply that holds no image ({type(error).__name__}).") from None

    def _hidden(self, text: str | None) -> str | None:
        return text.replace(self.key, "[key]") if text and self.key else text

    def no_answer(self) -> TryAgain:
        return TryAgain(f"{self.title} gave no image within {self.timeout:g} s.")

    def unreachable(self) -> TryAgain:
        return TryAgain(
            f"Could not reach {urlsplit(self.address).hostname}. Check the address, or {self.url_variable}."
        )

    def failure(self, response: Any) -> BadInput:
        """What a reply with an error's status means."""
        status, said = response.status_code, " ".join((self._hidden(response.text) or "").split())[:_LONGEST_REPLY]
        if status in (401, 403):
            advice = f"Set {self.key_variable}, or type it under Model settings, and then resume the job."
            return BadInput(f"{self.title} did not accept the key. {advice} It said: {said}")
        if status == 402 or any(code in said for code in ("insufficient_quota", "billing_hard_limit")):
            return BadInput(f"Your credit with {self.title} is spent. Add some, and then resume the job.")
        if status in (408, 409, 429) or status >= 500:
            seconds = None
            with suppress(ValueError):  # it may be a date
                seconds = float(response.headers.get("retry-after", ""))
            return TryAgain(f"{self.title} answered {status}: {said}", seconds, rate_limit=status == 429)
        return BadInput(f"{self.title} answered {status}: {said}")

    def call(self, method: str, path: str, **options: Any) -> httpx.Response:
        """One HTTP request to the service. A key is sent as NAME:PASSWORD if it has that form, else as a token."""
        name, colon, password = (self.key or "").partition(":")
        sign_in: dict[str, Any] = {"headers": {"Authorization": f"Bearer {name}"}} if name else {}
        if colon:
            sign_in = {"auth": (name, password)}
        response = http().request(method, self.address + path, timeout=self.timeout, **sign_in, **options)
        if not response.is_success:
            raise self.failure(response)
        return response

    def decoded(self, content: bytes | str | Image.Image, revised: str | None = None) -> Drawn:
        """From a file's bytes, their base64, or an image that has been opened. An all-black one was blocked."""
        try:
            if isinstance(content, str):
                content = base64.b64decode(content.rpartition(",")[2])
            image = (Image.open(io.BytesIO(content)) if isinstance(content, bytes) else content).convert("RGB")
        except (OSError, ValueError, SyntaxError):
            raise TryAgain(f"{self.title} sent a damaged image.") from None
        return Drawn(image, blocked=image.getbbox() is None, revised=revised)


class TakesSampling(RemoteSource):
    """A service that takes a diffusion model's settings. Those that are None are left to it."""

    steps: int | None = Field(default=None, ge=1, le=1000, title="Steps")
    guidance: float | None = Field(default=None, ge=0, le=50, title="Guidance")
    negative_prompt: str | None = Field(default=None, title="Negative prompt")


@cache
def http() -> httpx.Client:
    return httpx.Client(limits=httpx.Limits(max_connections=64))
