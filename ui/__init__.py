"""The dashboard. Its handlers only translate between Gradio's widgets and the API."""

from evenhand.ui import bridge as bridge  # first, since it prepares the import of Gradio
