"""The files that let a recipe's folder be served where Evenhand is not installed: a wheel and a Dockerfile.

Evenhand is not on PyPI, and the whole of it needs gigabytes. So the wheel is packed from the running copy, with only
the gateway's code and requirements. That also keeps a recipe with the reader that it was made with.
"""

import base64
import hashlib
import inspect
import io
import re
import shutil
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path
from string import Template
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from pydantic import BaseModel

from evenhand.assets import ASSETS
from evenhand.core.errors import PLUGIN_MODULES
from evenhand.core.files import write_whole
from evenhand.recipe import ADAPTER_FOLDER, RECIPE_FILE, Recipe

_PACKAGE, _SERVING, _PLUGINS = Path(__file__).parent, ASSETS / "serving", "plugins"
_CODE = ("__init__.py", "__main__.py", "plugins.py", "recipe.py", "gateway")
_UNUSED_ASSETS = {"practice", "serving", "web"}
_ASSETS_FOR_TORCH = {"adapter"}


def write_serving_files(folder: Path) -> None:
    """Add them to the folder of a saved recipe. One that does not steer by words gets only its plug-ins."""
    card = Recipe.load(folder).card
    for file in set(_plugin_files(card)):
        (folder / _PLUGINS).mkdir(exist_ok=True)
        shutil.copyfile(file, folder / _PLUGINS / file.name)
    if card.method.steers and not card.method.changes_prompt:
        return
    name, wheel = _wheel(card.method.planning_packages)
    write_whole(folder / name, wheel)
    copies = [f"COPY {RECIPE_FILE} ./"]
    copies += [f"COPY {each} {each}" for each in (ADAPTER_FOLDER, _PLUGINS) if (folder / each).exists()]
    if (folder / _PLUGINS).exists():
        copies.append(f"ENV EVENHAND_PLUGINS={_PLUGINS}")
    template = Template((_SERVING / "Dockerfile.in").read_text(encoding="utf-8"))
    write_whole(folder / "Dockerfile", template.substitute(wheel=name, copies="\n".join(copies)))


def light_requirements() -> list[str]:
    lines = (_SERVING / "requirements.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def _plugin_files(record: BaseModel) -> Iterator[Path]:
    """The plug-ins that define a card's method, source or labeller. The card cannot be read without them."""
    if type(record).__module__.startswith(PLUGIN_MODULES):
        yield Path(inspect.getfile(type(record)))
    for _, value in record:
        if isinstance(value, BaseModel):
            yield from _plugin_files(value)


@cache
def _wheel(more_packages: tuple[str, ...]) -> tuple[str, bytes]:
    """The wheel's name and content, by https://packaging.python.org/specifications/binary-distribution-format/."""
    files = dict(sorted(_packed_files(with_torch=bool(more_packages))))
    requirements = [f"Requires-Dist: {_capped(each)}" for each in (*light_requirements(), *more_packages)]
    # pip passes over a wheel whose version is installed, so other content must make another version.
    content = hashlib.sha256("".join([*map(_record_line, files.items()), *requirements]).encode()).hexdigest()[:8]
    version = f"{_installed('evenhand') or 0}+gateway.g{content}"
    about = {
        "METADATA": [
            "Metadata-Version: 2.1",
            "Name: evenhand",
            f"Version: {version}",
            "Requires-Python: >=3.11",
            *requirements,
        ],
        "WHEEL": ["Wheel-Version: 1.0", "Generator: evenhand", "Root-Is-Purelib: true", "Tag: py3-none-any"],
        "entry_points.txt": ["[console_scripts]", "evenhand = evenhand.__main__:run"],
    }
    info = f"evenhand-{version}.dist-info"
    files |= {f"{info}/{name}": "\n".join([*lines, ""]).encode() for name, lines in about.items()}
    files[f"{info}/RECORD"] = "".join([*map(_record_line, files.items()), f"{info}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with ZipFile(packed, "w") as archive:
        for name, data in files.items():
            entry = ZipInfo(name)  # with no date, so that the same files make the same wheel
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, ZIP_STORED if name.endswith(".safetensors") else ZIP_DEFLATED)
    return f"evenhand-{version}-py3-none-any.whl", packed.getvalue()


def _capped(requirement: str) -> str:
    """No newer than the release that is running, so that a folder still installs and works in a year."""
    name = re.split(r"[<>=]", requirement)[0]
    if not (version := _installed(name)):
        return requirement
    return f"{name}<={version}" if requirement == name else f"{requirement},<={version}"


def _installed(name: str) -> str | None:
    """A package's version, less any local part such as +cpu."""
    return next((found.version.partition("+")[0] for found in metadata.distributions(name=name)), None)


def _packed_files(with_torch: bool) -> Iterator[tuple[str, bytes]]:
    """Each file's name in the wheel, and its content. In a checkout, core/ and assets/ lie beside the package."""
    unused = _UNUSED_ASSETS if with_torch else _UNUSED_ASSETS | _ASSETS_FOR_TORCH
    tops = {name: _PACKAGE / name for name in _CODE} | {"core": ASSETS.parent / "core"}
    tops |= {f"assets/{each.name}": each for each in ASSETS.iterdir() if each.name not in unused}
    for name, top in tops.items():
        for file in (top, *top.rglob("*")):
            if file.is_file() and "__pycache__" not in file.parts and not file.name.startswith("."):
                yield Path("evenhand", name, file.relative_to(top)).as_posix(), file.read_bytes()


def _record_line(file: tuple[str, bytes]) -> str:
    name, data = file
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"
