"""Labelling by machine, by hand, and from a file."""

from evenhand.tasks.labelling import by_machine  # noqa: F401  (registers its kind of task)
