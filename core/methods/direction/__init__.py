"""The method `direction`: Latent Directions."""

from evenhand.core.methods.direction import method  # noqa: F401  (importing registers it)
