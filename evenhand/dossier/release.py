"""Which code computes a dossier's results and words its documents."""

import platform
from functools import cache
from importlib import metadata
from pathlib import Path

from evenhand.assets import ASSETS
from evenhand.core import manifest

_PACKAGE = Path(__file__).parent.parent
_SOURCES = {
    _PACKAGE: ("analysis/*.py", "dossier/*.py", "render/*.py"),
    Path(manifest.__file__).parent: ("statistics/*.py",),
    ASSETS / "web": ("dossier*", "comparison.html", "fragments.*", "method.html", "page.html"),
}


@cache
def release_digest() -> str:
    """Tells two releases apart even if they have one version number. It only explains a failure, and excuses none."""
    files = [file for folder, patterns in _SOURCES.items() for each in patterns for file in sorted(folder.glob(each))]
    return manifest.sha256("".join(file.read_text(encoding="utf-8") for file in files).encode())[:12]


def versions() -> dict[str, str]:
    names = ("evenhand", "numpy", "scipy")
    installed = {name: found.version for name in names for found in metadata.distributions(name=name)}
    return installed | {"Python": platform.python_version()}
