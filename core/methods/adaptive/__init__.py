"""The method `adaptive`, which corrects what it asks for from the images so far."""

from evenhand.core.methods.adaptive import method  # noqa: F401  (importing registers it)
