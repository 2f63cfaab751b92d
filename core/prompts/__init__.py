"""Prompts: reading them, inserting descriptors, and the training prompts of the reader and the rewriter."""
