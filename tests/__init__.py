import os
from pathlib import Path

# As a plug-in, the cheap source is also found by the servers, workers and commands that tests start.
os.environ.setdefault("EVENHAND_PLUGINS", str(Path(__file__).parent / "cheap"))
