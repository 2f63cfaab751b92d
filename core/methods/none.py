"""The baseline: draw the prompts as they are."""

from evenhand.core.methods.base import Method


class Unsteered(Method):
    """Asks for nothing."""

    method: str = "none"
    title = "Only measure"
    advice = "Draws your prompts as they are, to see who the model depicts."
    after = "In this run"
    place = 0
    steers = False
