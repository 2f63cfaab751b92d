"""The method `tuned`: PreciseDebias's language model, and the tuning of its shares."""

from evenhand.core.methods.tuned import method  # noqa: F401  (importing registers it)
