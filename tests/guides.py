"""Read the steps of a guide, so that a test can take them."""

import glob
import json
import re
import shlex
from pathlib import Path

GUIDES = Path(__file__).parent.parent / "docs" / "guides"


def steps_in(text):
    """Each command, each of a workflow's commands that is Evenhand's, and each block of Python, in order."""
    python, command, in_a_workflow = r"^```python\n([\s\S]*?)^```", r"^    (\S.*)", r"^ +- run: (evenhand .*)"
    found = re.findall(f"{python}|{in_a_workflow}|{command}", text.replace("\\\n", ""), re.MULTILINE)
    return [code or " ".join((own or line).split()) for code, own, line in found if not re.match(r"[\w-]+:( |$)", line)]


def run_command(command, step):
    """Run a line that starts with `evenhand` as a shell would: expanding any `*` outside quotes, and obeying `>`."""
    line, _, file = step.partition(" > ")
    _, *words = [
        each
        for word in shlex.split(line, posix=False)
        for each in (sorted(glob.glob(word)) if "*" in word and word[0] not in "'\"" else shlex.split(word))
    ]
    printed = command(*words)
    if file:
        Path(file).write_text(printed if isinstance(printed, str) else json.dumps(printed))
    return printed
