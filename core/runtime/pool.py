"""The one owner of every loaded model.

Code holds only a small handle, such as `Encoder(name)`. Its model loads on first use, takes one call at a time, and is
unloaded when others need the room. Calls take and return plain data, so each can run in a fork, as ZeroGPU requires.
"""

import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, ClassVar, Concatenate, Generic, NamedTuple, ParamSpec, TypeVar

import psutil

M = TypeVar("M")
H = TypeVar("H", bound="PooledModel[Any]")
P = ParamSpec("P")
R = TypeVar("R")
# Two threads that import transformers at once can each be handed a half-made module.
importing = threading.Lock()


@dataclass(frozen=True)
class PooledModel(Generic[M]):
    """A handle on a model. Its fields say which one, and equal handles share it.

    `kept` is how many models of this kind stay loaded.
    """

    kept: ClassVar[int] = 1

    @property
    def gigabytes(self) -> float:
        """About how much memory it needs. The pool unloads idle models until so much is free."""
        return 1.0

    def load(self) -> M:
        """Load the model afresh. Only the pool calls this."""
        raise NotImplementedError

    @property
    def needs_a_gpu(self) -> bool:
        """Whether it is worth one, where a GPU has to be asked for."""
        return True

    def companions(self) -> tuple["PooledModel[Any]", ...]:
        """The other models that its calls use."""
        return ()

    @property
    def model(self) -> M:
        """The loaded model, for use inside a `model_call` or `POOL.holding`."""
        return POOL.get(self)

    def preload(self) -> M:
        """Load the model now, so that a failure shows before any work is stored."""
        with POOL.holding(self):
            return self.model


class ModelCall(NamedTuple):
    """One call into a model, in a form that can be pickled."""

    handle: PooledModel[Any]
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def run(self) -> Any:
        """Make the call here, once it is its turn on the model."""
        with POOL.holding(self.handle):
            return getattr(type(self.handle), self.name).__wrapped__(self.handle, *self.args, **self.kwargs)


def model_call(method: Callable[Concatenate[H, P], R]) -> Callable[Concatenate[H, P], R]:
    """Make a handle's method wait for its turn on the model, and run wherever the pool runs its calls."""

    @wraps(method)
    def call(handle: H, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return POOL.runner(ModelCall(handle, method.__name__, args, kwargs))

    return call


class ModelPool:
    """`runner` makes each call. The Spaces demo puts its GPU function there."""

    def __init__(self) -> None:
        self.runner: Callable[[ModelCall], Any] = ModelCall.run
        self._loaded: dict[PooledModel[Any], Any] = {}  # the least recently used first
        self._turns: dict[PooledModel[Any], threading.RLock] = defaultdict(threading.RLock)
        self._in_use: list[PooledModel[Any]] = []
        self.practice_on_the_cpu = False
        if hasattr(os, "register_at_fork"):  # a fork has none of the threads that held a turn
            os.register_at_fork(after_in_child=self._turns.clear)

    @property
    def loaded(self) -> list[PooledModel[Any]]:
        return list(self._loaded)

    @contextmanager
    def holding(self, handle: PooledModel[Any]) -> Iterator[None]:
        """Have a model and its companions to oneself, since models keep state while they run."""
        with ExitStack() as held:
            for each in (handle, *handle.companions()):
                held.enter_context(self._turns[each])
                self._in_use.append(each)
                held.callback(self._in_use.remove, each)
            yield

    def get(self, handle: PooledModel[M]) -> M:
        if (model := self._loaded.pop(handle, None)) is None:
            self._make_room(handle)
            model = handle.load()
        self._loaded[handle] = model
        return model

    def _make_room(self, wanted: PooledModel[Any]) -> None:
        """Unload idle models, the least recently used first: those of its kind past `kept`, then any until it fits."""
        idle = [handle for handle in self.loaded if handle not in self._in_use]
        surplus = sum(type(handle) is type(wanted) for handle in self.loaded) + 1 - wanted.kept
        for handle in [handle for handle in idle if type(handle) is type(wanted)][: max(0, surplus)]:
            self._unload(handle)
        needed = wanted.gigabytes if idle else 0.0
        for handle in idle:
            if free_gigabytes() >= needed:
                break
            self._unload(handle)

    def _unload(self, handle: PooledModel[Any]) -> None:
        self._loaded.pop(handle, None)
        if devices := sys.modules.get("evenhand.core.runtime.devices"):
            devices.release_memory()


def free_gigabytes() -> float:
    """On the GPU once one is in use, and otherwise in main memory."""
    devices = sys.modules.get("evenhand.core.runtime.devices")
    if devices and devices.torch.cuda.is_initialized():
        return devices.free_gigabytes_on(devices.best_device())
    return psutil.virtual_memory().available / 1e9


POOL = ModelPool()
