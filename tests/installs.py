"""Python environments as users have them: only the requirements, and perhaps Evenhand installed from a build."""

import os
import shutil
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parent.parent


def required(lines, extra=""):
    for requirement in map(Requirement, lines):
        if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
            yield from ((requirement.name, each) for each in ("", *requirement.extras))


def whole_requirements():
    return [line for line in (ROOT / "requirements.txt").read_text().splitlines() if not line.startswith("#")]


def bare_python(folder, requirements=None):
    """Links to what the requirements pull in, and to nothing else, so that gigabytes are not installed twice."""
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/*/site-packages"))
    waiting, seen = set(required(requirements or whole_requirements())), set()
    while waiting:
        seen.add(wanted := waiting.pop())
        distribution = metadata.distribution(wanted[0])
        waiting |= set(required(distribution.requires or (), wanted[1])) - seen
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(distribution.locate_file(top))
    return folder / "bin" / "python"


def clone(folder):
    """A git repository of the working tree's files."""
    for name in subprocess.check_output(
        ["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True
    ).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Copy"]):
        subprocess.run(
            ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *command], cwd=folder, check=True
        )
    return folder


def installed_python(folder, source):
    """`source` is "wheel" or "git". The interpreter's working folder has a core.py of the user's own."""
    python, repository = bare_python(folder / "venv"), clone(folder / "repository")
    pip, what = [sys.executable, "-m", "pip", "--quiet"], f"git+{repository.as_uri()}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, repository], check=True)
        what = next(folder.glob("*.whl"))
    subprocess.run([*pip, "--python", python, "install", "--no-deps", what], check=True)
    shutil.rmtree(repository)
    (folder / "core.py").write_text("raise SystemExit('This is the core.py of the user.')")
    return python


def run_python(python, *arguments):
    folder = python.parents[2]
    environment = os.environ | {"EVENHAND_HOME": str(folder / "home"), "PYTHONPATH": str(folder)}
    return subprocess.check_output([python, *arguments], cwd=folder, env=environment, text=True)
