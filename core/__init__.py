"""Models and mathematics. Knows neither Gradio nor SQL."""
