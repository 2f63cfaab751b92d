import os
import socket
from pathlib import Path

# As a plug-in, the cheap source is also found by the servers, workers and commands that tests start.
os.environ.setdefault("EVENHAND_PLUGINS", str(Path(__file__).parent / "cheap"))

# So that the dashboard does not ask who is labelling.
os.environ.setdefault("EVENHAND_RATER", "Tess")

# No test may reach the real example's address. A port that is bound but not listening refuses every connection.
_closed_port = socket.socket()
_closed_port.bind(("127.0.0.1", 0))
os.environ["EVENHAND_EXAMPLE_URL"] = f"http://127.0.0.1:{_closed_port.getsockname()[1]}/"
