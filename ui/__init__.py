"""The dashboard. Its handlers only translate between Gradio's widgets and the API."""

import sys

from evenhand.ui import quick_start

sys.meta_path.insert(0, quick_start)
