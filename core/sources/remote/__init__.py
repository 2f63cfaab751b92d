"""The sources that are reached over the network: a file each, over one base class."""

from evenhand.core.sources.remote import a1111, comfyui, hugging_face, openai  # noqa: F401  (importing registers it)
