"""Spares a test's process some costs that no test is about."""

import ctypes
import gc
import platform
import sqlite3

import sqlalchemy as sa

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def be_thrifty():
    """Call it once the slow imports are done."""
    # Unloading a model collects the garbage, which would walk through all of torch and Gradio each time.
    gc.freeze()
    gc.set_threshold(10_000)
    sa.event.listen(sa.Pool, "checkout", _do_not_wait_for_the_disk)
    if platform.libc_ver()[0] == "glibc":
        # Handing each freed tensor back to the system takes a quarter of a practice image's time.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 512 * 2**20)


def _do_not_wait_for_the_disk(connection, record, _):
    """Only a power cut could show the difference. A killed process loses nothing by it."""
    if isinstance(connection, sqlite3.Connection) and not record.info.get("thrifty"):
        connection.execute("PRAGMA synchronous = OFF")
        record.info["thrifty"] = True
