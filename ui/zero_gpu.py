"""Borrow ZeroGPU's GPU once for a whole request, however many model calls that makes.

ZeroGPU runs a GPU function in a fork, and counts each one against the visitor. So the one function that is called stays
open and answers model calls over a socket, while the request's own thread plans, stores and reports.
"""

import contextvars
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Client, Connection, Listener
from typing import Any

import spaces

from evenhand.api import BadInput, InternalError, plain_cause
from evenhand.api.hosting import ModelCall

SECONDS = 60


def _answer_calls(address: str, password: bytes) -> None:
    """Runs in the fork. It only computes, and never touches the store."""
    with Client(address, authkey=password) as request, suppress(EOFError):
        while call := request.recv():
            try:
                request.send(call.run())
            except Exception as error:
                cause = plain_cause(error)
                request.send(BadInput(cause) if cause else InternalError(f"{type(error).__name__}: {error}"))


_on_the_gpu = spaces.GPU(duration=SECONDS)(_answer_calls)
IS_ZERO_GPU = _on_the_gpu is not _answer_calls  # anywhere else, the decorator does nothing


class _Loan:
    """The GPU is asked for at the first call that needs it."""

    def __init__(self) -> None:
        self._gpu: Connection | None = None
        self._thread: threading.Thread | None = None
        self._refusal = f"its {SECONDS} seconds are over. Resume the job to go on."

    def run(self, call: ModelCall) -> Any:
        self._gpu = self._gpu or self._borrow()
        try:
            self._gpu.send(call)
            result = self._gpu.recv()
        except (EOFError, OSError):
            raise BadInput(f"The GPU was not available: {self._refusal}") from None
        if isinstance(result, Exception):
            raise result
        return result

    def _borrow(self) -> Connection:
        password, connected = secrets.token_bytes(16), threading.Event()
        with Listener(authkey=password) as listener:
            address = listener.address

            def hold() -> None:
                try:
                    _on_the_gpu(address, password)
                except Exception as error:  # such as a quota that is spent
                    self._refusal = str(getattr(error, "message", error))
                if not connected.is_set():
                    Client(address, authkey=password).close()  # so that the request stops waiting

            # The copied context tells ZeroGPU whose request this is.
            self._thread = threading.Thread(target=contextvars.copy_context().run, args=[hold], daemon=True)
            self._thread.start()
            gpu = listener.accept()
            connected.set()
            return gpu

    def give_back(self) -> None:
        if self._gpu and self._thread:
            with self._gpu, suppress(OSError):
                self._gpu.send(None)
            self._thread.join()


_loan: contextvars.ContextVar[_Loan] = contextvars.ContextVar("loan")


@contextmanager
def one_loan() -> Iterator[None]:
    """Model calls within this share one GPU call."""
    token = _loan.set(loan := _Loan())
    try:
        yield
    finally:
        _loan.reset(token)
        loan.give_back()


def run_call(call: ModelCall) -> Any:
    return _loan.get().run(call) if call.handle.needs_a_gpu else call.run()
