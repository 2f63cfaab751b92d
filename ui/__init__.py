"""Gradio only: a file per tab, turning widgets into calls of the use cases."""
