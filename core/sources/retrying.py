"""Wait, and ask a service again."""

from collections.abc import Callable
from threading import Event
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential_jitter

from evenhand.core.errors import BadInput, TryAgain

T = TypeVar("T")
MOST_FAILURES = 5
_MOST_SECONDS = 900  # the lowest paid tiers allow five images a minute, for all requests together
_backoff = wait_exponential_jitter(multiplier=0.5, max=60, jitter=0.5)


class ImageLost(TryAgain):
    """A service took a request, and may have drawn its image, but the image did not arrive."""


def retry(request: Callable[[], T], stop: Event | None = None) -> T:
    """Call `request` until it no longer raises TryAgain. Raises BadInput on giving up.

    A rate limit is waited out, and any other failure is tried a few times. Setting `stop` ends the waiting.
    """
    stopping, failures = stop or Event(), list[TryAgain]()

    def attempt() -> T:
        if stopping.is_set():
            raise BadInput("Stopped.")
        try:
            return request()
        except TryAgain as failure:
            failures.append(failure)
            raise

    def pause(seconds: float) -> None:
        stopping.wait(seconds)

    def has_had_enough(state: RetryCallState) -> bool:
        waited = (state.seconds_since_start or 0) + state.upcoming_sleep
        return waited > _MOST_SECONDS or sum(not failure.rate_limit for failure in failures) >= MOST_FAILURES

    try:
        return Retrying(
            retry=retry_if_exception_type(TryAgain),
            wait=lambda state: failures[-1].seconds or _backoff(state),
            stop=has_had_enough,
            sleep=pause,
            reraise=True,
        )(attempt)
    except TryAgain as failure:
        raise BadInput(f"{failure} It was tried {len(failures)} times.") from None
