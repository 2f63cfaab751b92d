"""A gateway's options, declared once for the command line and for Python."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from evenhand.core.errors import BadInput
from evenhand.recipe import Recipe

STANDARD_OUTPUT = "-"
_MEGABYTE = 2**20
_JSON_MEGABYTES, _UPLOAD_MEGABYTES = 2, 64
_MOST_DAYS = 3650


@dataclass(eq=False)
class Options:
    """The fields of `Gateway`, whose docstring says what each means."""

    recipe: str | Path | Recipe
    upstream: str
    _: KW_ONLY
    port: int = 7970
    host: str = "127.0.0.1"
    recipes: Mapping[str, str | Path | Recipe] = field(default_factory=dict)
    shadow: bool = False
    rollout: float = 100
    log: str | Path | None = None
    sample: float = 0
    keep_days: float | None = None
    steer_streams: bool = False
    timeout: float = 300
    read_timeout: float = 5
    max_megabytes: float | None = None

    def __post_init__(self) -> None:
        require_percent(self.rollout, "rollout")
        require_percent(self.sample, "sample")
        positive = {"timeout": self.timeout, "read timeout": self.read_timeout, "size limit": self.max_megabytes}
        for name, value in positive.items():
            if value is not None and not 0 < value < math.inf:
                raise BadInput(f"The {name} must be a number above 0.")
        if not 0 <= self.port <= 65535:
            raise BadInput("The port must be from 0 to 65535.")
        if not self.host.strip():
            raise BadInput("The host is empty. Give 0.0.0.0 to listen on every address.")
        if self.sample and self.keep_days is None:
            raise BadInput("A sample holds users' prompts and images. Say how long to keep it, with --keep-days.")
        if self.keep_days is not None and not self.sample:
            raise BadInput("--keep-days is how long a sample is kept. Say what percentage to keep, with --sample.")
        if self.keep_days is not None and not 0 < self.keep_days <= _MOST_DAYS:
            raise BadInput(f"A sample can be kept for more than 0 days, and at most {_MOST_DAYS:,}.")
        if self.sample and not self.log_file:
            raise BadInput("A sample is kept beside the log. Name a file with --log.")

    @property
    def log_file(self) -> Path | None:
        """The log, unless there is none or it goes to standard output."""
        return None if self.log is None or str(self.log) == STANDARD_OUTPUT else Path(self.log).absolute()

    def most_bytes(self, is_parsed: bool) -> int:
        """The limit on a request. One that the gateway has to parse gets less room than an upload."""
        return int((self.max_megabytes or (_JSON_MEGABYTES if is_parsed else _UPLOAD_MEGABYTES)) * _MEGABYTE)


def require_percent(value: float, name: str) -> None:
    if not 0 <= value <= 100:
        raise BadInput(f"The {name} is a percentage, from 0 to 100.")
