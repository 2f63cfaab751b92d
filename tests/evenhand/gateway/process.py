"""A gateway in a process of its own."""

import re
import subprocess
from contextlib import contextmanager


@contextmanager
def running_gateway(command, **options):
    """Yields the process, with its address in `url`. It must end well when it is asked to."""
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            said = ""
            while not (address := re.search(r"address (http\S+/v1)", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            process.url = address[1]
            yield process
            process.terminate()
            assert process.wait(60) == 0, process.stderr.read()
        finally:
            process.kill()
