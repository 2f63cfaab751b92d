"""Where the dashboard runs."""

from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from evenhand.api import Evenhand, Method, Source, Study, choices

EXPIRED = (
    "The demo's storage is temporary, and your studies have been deleted: you were idle for too long, "
    "or it was restarted."
)


class Site(Protocol):
    """In a `demo`, nothing that names a model or a path is registered, and jobs run inside the request.

    `presets` are the models on offer, and `notes` what the sidebar says to everyone.
    """

    demo: bool
    presets: dict[str, Source]
    notes: list[str]
    has_login: bool

    def evenhand(self, secret: object) -> Evenhand:
        """The workspace of the browser that holds this secret."""

    def source(self, chosen: Source | None) -> Source:
        """The model to draw with, given the one that a study has chosen."""

    def offers(self, method: Method, source: Source, study: Study) -> bool:
        """False for a method of which even the smallest run would be refused here."""

    def request(self) -> AbstractContextManager[None]:
        """Entered for the whole of each request that may call a model."""


class OwnMachine:
    """One workspace for everyone who can reach the page."""

    demo = False

    def __init__(self, evenhand: Evenhand, has_login: bool = False) -> None:
        self._evenhand, self.has_login = evenhand, has_login
        self.presets = choices.presets()
        self.notes: list[str] = []

    def evenhand(self, secret: object) -> Evenhand:
        return self._evenhand

    def source(self, chosen: Source | None) -> Source:
        return chosen or self._evenhand.models()

    def offers(self, method: Method, source: Source, study: Study) -> bool:
        return True

    def request(self) -> AbstractContextManager[None]:
        return nullcontext()
