"""Teach an image model its target with a LoRA, from its own balanced images."""
