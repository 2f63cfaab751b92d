"""Reproduce a paper's tables and figures on any model, out of ordinary runs, directions and tuning runs."""

from evenhand.tasks.reproducing.task import Reproduce

__all__ = ["Reproduce"]
