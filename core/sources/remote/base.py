"""The base of every source that is reached over the network."""

import base64
import html
import io
import json
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, ClassVar, Self, TypeVar
from urllib.parse import quote, urlsplit

import httpx
from PIL import Image
from pydantic import Field, field_validator

from evenhand.core.errors import BadInput, TryAgain
from evenhand.core.plan import Drawn, ImageSpec
from evenhand.core.sources.base import Source
from evenhand.core.sources.retrying import ImageLost, retry

T = TypeVar("T")
# The keys that were typed into this process, by kind of source and address. They are never stored.
_TYPED_KEYS: dict[tuple[str, str], str] = {}
_LONGEST_REPLY = 300
MODEL_SETTINGS = "Model settings"
_NOT_IDENTITY = ("concurrency", "timeout", "environment_url")
_SHORTEST_SECRET = 4  # anything shorter would be found in every message
_MODERATION = ("nsfw", "content_policy", "content policy", "moderat", "safety", "flagged", "sensitive")


class RemoteSource(Source):
    """Asks for one image a request, with up to `concurrency` requests under way.

    Its address is `url`, or else `environment_url`: what `url_variable` held when the source was chosen, or
    `default_url`. A job and a run so keep their address in any environment. Its key is the one typed for that address,
    or else the environment's `key_variable`.
    """

    batch: int = Field(default=1, ge=1, le=1)
    url: str | None = Field(default=None, title="Address")
    environment_url: str | None = None
    concurrency: int = Field(default=8, ge=1, le=64, title="Requests at once")
    timeout: float = Field(default=300, gt=0, title="Seconds to wait for an image")
    size: int | None = Field(default=None, ge=8, le=8192, title="Size")
    width: int | None = Field(default=None, ge=8, le=8192, title="Width")
    height: int | None = Field(default=None, ge=8, le=8192, title="Height")

    remote = True
    url_variable: ClassVar[str]
    key_variable: ClassVar[str]
    default_url: ClassVar[str]

    @field_validator("url", "environment_url")
    @classmethod
    def _holds_no_secret(cls, url: str | None) -> str | None:
        """An address is stored with each run."""
        if url and ((parts := urlsplit(url)).scheme not in ("http", "https") or not parts.hostname):
            raise BadInput(f"An address, typed or in {cls.url_variable}, starts with http:// or https://.")
        if url and ("@" in parts.netloc or parts.query):
            raise BadInput(f"An address is stored, so it may hold no password or query. Use {cls.key_variable}.")
        return url.rstrip("/") if url else None

    @classmethod
    def of_model(cls, model: str) -> Self:
        if model.startswith(("http://", "https://")):
            return cls.model_validate({"image_model": cls._holds_no_secret(model), "url": model})
        return super().of_model(model)

    def with_options(self, **options: Any) -> Self:
        changed = super().with_options(**options)
        found = os.environ.get(self.url_variable) or self.environment_url or self.default_url
        return changed.model_copy(update={"environment_url": None if changed.url else self._holds_no_secret(found)})

    @property
    def identity(self) -> dict[str, Any]:
        options = {name: value for name, value in super().identity.items() if name not in _NOT_IDENTITY}
        return options | {"url": self.url or self.environment_url}

    @property
    def name(self) -> str:
        return f"{self.source}:{self.image_model}"

    @property
    def paid_to(self) -> str | None:
        """Nothing says whether a compatible server at another address charges, so it is taken to."""
        if not self.paid:
            return None
        return self.title if self.address == self.default_url else f"the service at {urlsplit(self.address).netloc}"

    @property
    def at_once(self) -> int:
        return self.concurrency

    @property
    def address(self) -> str:
        return self.url or self.environment_url or self._own_address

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

    @property
    def settings_text(self) -> str:
        return f"{self._described() or 'its own settings'}, at {self.address}"

    def _described(self) -> str:
        """Those of its options that decide what it draws and are set."""
        fields, options = type(self).model_fields, self.identity | {"url": None}
        return ", ".join(
            f"{title.lower()} {value:g}" if isinstance(value, float) else f"{title.lower()} {value}"
            for name, value in options.items()
            if value is not None and name in fields and (title := fields[name].title)
        )

    @abstractmethod
    def request(self, spec: ImageSpec) -> Drawn:
        """Ask for one image, once.

        Raises TryAgain if the service did not take the request, and ImageLost if it may have.
        """

    def draw(self, specs: Sequence[ImageSpec]) -> list[Drawn]:
        drawn = map(self._request_once, specs)
        return [each._replace(refusal=self.hidden(each.refusal), revised=self.hidden(each.revised)) for each in drawn]

    def _request_once(self, spec: ImageSpec) -> Drawn:
        """A lost image is asked for again only where that is free, so that a job never costs more than was forecast."""
        try:
            with self.guarded():
                return self.request(spec)
        except ImageLost as loss:
            if not self.paid_to:
                raise
            return Drawn.refused(str(loss))._replace(lost=True)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Word the network's failures, and take the key out of every error, since errors are stored with their jobs."""
        try:
            yield
        except httpx.TransportError as error:
            raise self.network_failure(error) from None
        except Exception as error:
            error.args = tuple(self.hidden(each) if isinstance(each, str) else each for each in error.args)
            raise error from None

    def hidden(self, text: str | None) -> str | None:
        """The text without the key, or its password, in any form in which a server may echo it."""
        if not text or not (key := self.key):
            return text
        secrets = {key, key.partition(":")[2], base64.b64encode(key.encode()).decode().rstrip("=")}
        forms = {form for secret in secrets for form in _escapings(secret) if len(form) >= _SHORTEST_SECRET}
        for form in sorted(forms, key=len, reverse=True):
            text = text.replace(form, "[key]")
        return text

    def quoted(self, said: object) -> str:
        """What the service said, on one short line. The key goes first, or the cut could leave a part of it."""
        return " ".join((self.hidden(str(said)) or "").split())[:_LONGEST_REPLY]

    def network_failure(self, error: BaseException) -> TryAgain:
        """What an error of httpx means, or of its successor httpx2, which the services' own clients use."""
        if type(error).__name__ in ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError"):
            return TryAgain(f"Could not reach {self.address}. {self._address_advice}")
        if "Timeout" in type(error).__name__:
            return self.no_answer()
        return ImageLost(f"The connection to {self.address} broke before the image had come.")

    def no_answer(self) -> ImageLost:
        return ImageLost(f"{self.title} gave no image within {self.timeout:g} s.")

    @property
    def _address_advice(self) -> str:
        return (
            f"If that is the wrong address, correct it under Model settings or in {self.url_variable}, and resume. "
            "A run that has images keeps the address that drew them."
        )

    def failure(self, response: Any, settings: str = MODEL_SETTINGS) -> BadInput:
        """What a reply with an error's status means. `settings` is where the dashboard takes the key."""
        status, said = response.status_code, self.quoted(response.text)
        if status in (401, 403):
            variables = self.key_variable
            if not self._may_have_own_key:
                variables += f" with {self.url_variable}={self.address}"
            advice = f"Set {variables}, or type it under {settings}, and then resume the job."
            if not self.key:
                forgotten = "A key that was typed is forgotten when Evenhand stops."
                return BadInput(f"{self.title} wants a key, and none is set. {forgotten} {advice}")
            return BadInput(f"{self.title} did not accept the key. {advice} It said: {said}")
        if status == 402 or any(code in response.text for code in ("insufficient_quota", "billing_hard_limit")):
            return BadInput(f"Your credit with {self.title} is spent. Add some, and then resume the job.")
        answer = f"{self.title} at {self.address} answered {status}: {said}"
        if status in (408, 409, 429) or status >= 500:
            seconds = None
            with suppress(ValueError):  # it may be a date
                seconds = float(response.headers.get("retry-after", ""))
            return TryAgain(answer, seconds, rate_limit=status == 429)
        advice = self._address_advice if settings == MODEL_SETTINGS else f"Check the address under {settings}."
        return BadInput(f"{answer} {advice}" if status in (404, 405) or status < 400 else answer)

    def call(self, method: str, path: str, **options: Any) -> httpx.Response:
        """One HTTP request to the service. A key is sent as NAME:PASSWORD if it has that form, else as a token."""
        name, colon, password = (self.key or "").partition(":")
        sign_in: dict[str, Any] = {"headers": {"Authorization": f"Bearer {name}"}} if name else {}
        if colon:
            sign_in = {"auth": (name, password)}
        return self.checked(http().request(method, self.address + path, timeout=self.timeout, **sign_in, **options))

    def checked(self, response: httpx.Response) -> httpx.Response:
        """The reply, unless its status is an error's."""
        if not response.is_success:
            raise self.failure(response)
        return response

    @contextmanager
    def reading_the_reply(self) -> Iterator[None]:
        """Around the lines that take a reply apart, and only those, so that a fault of our own is not blamed on it."""
        try:
            yield
        except json.JSONDecodeError:
            raise BadInput(f"{self.address} does not answer as {self.title} does. {self._address_advice}") from None
        except (LookupError, TypeError, ValueError, AttributeError):
            raise ImageLost(f"{self.title} gave a reply that holds no image.") from None

    def collect(self, fetch: Callable[[], T]) -> T:
        """Fetch the result of a request that the service has taken. Only the fetching is tried again."""

        def attempt() -> T:
            with self.guarded():
                return fetch()

        try:
            return retry(attempt)
        except BadInput as error:
            raise ImageLost(f"{self.title} took the request, but its image could not be fetched. {error}") from None

    def download(self, url: str) -> Drawn:
        """The image at a link that the service gave. The key does not go there, and the link, often signed, nowhere."""

        def fetch() -> Drawn:
            try:
                return self.decoded(
                    http().get(url, timeout=self.timeout, follow_redirects=True).raise_for_status().content
                )
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                cause = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
                raise TryAgain(f"Its link to {urlsplit(url).hostname} failed ({cause}).") from None

        return self.collect(fetch)

    def refused_or_lost(self, said: object) -> Drawn:
        """For a request that the service took and then failed: a refusal if it speaks of moderation."""
        if is_moderation(str(said)):
            return Drawn.refused(self.quoted(said))
        raise ImageLost(f"{self.title} failed to draw the image: {self.quoted(said)}")

    def decoded(self, content: bytes | str | Image.Image, revised: str | None = None) -> Drawn:
        """From a file's bytes, their base64, or an image that has been opened. An all-black one was blocked."""
        try:
            if isinstance(content, str):
                content = base64.b64decode(content.rpartition(",")[2])
            image = (Image.open(io.BytesIO(content)) if isinstance(content, bytes) else content).convert("RGB")
        except (OSError, ValueError, SyntaxError):
            raise ImageLost(f"{self.title} sent a damaged image.") from None
        return Drawn(image, blocked=image.getbbox() is None, revised=revised)


class TakesSampling(RemoteSource):
    """A service that takes a diffusion model's settings. Those that are None are left to it."""

    steps: int | None = Field(default=None, ge=1, le=1000, title="Steps")
    guidance: float | None = Field(default=None, ge=0, le=50, title="Guidance")
    negative_prompt: str | None = Field(default=None, title="Negative prompt")


def is_moderation(said: str) -> bool:
    """Whether a service's error says that its moderation withheld the image."""
    return any(word in said.lower() for word in _MODERATION)


def _escapings(text: str) -> set[str]:
    """The text as it is, and as it would stand in a URL, in JSON and in HTML."""
    in_json = json.dumps(text)[1:-1]
    return {text, quote(text, safe=""), in_json, in_json.replace("/", "\\/"), html.escape(text)}


@cache
def http() -> httpx.Client:
    return httpx.Client(limits=httpx.Limits(max_connections=64))
