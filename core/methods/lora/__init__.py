"""The method `lora`, which teaches an image model its target from its own balanced images."""

from evenhand.core.methods.lora import method  # noqa: F401  (importing registers it)
