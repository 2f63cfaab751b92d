"""The dashboard. Its handlers only translate between Gradio's widgets and the API."""
