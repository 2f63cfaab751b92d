"""Build the wheel, and fail unless it holds exactly the source files that git tracks."""

import subprocess
import sys
import tempfile
from pathlib import Path
from zipfile import ZipFile


def main() -> None:
    listed = subprocess.check_output(["git", "ls-files", "evenhand", "assets", "core", "storage", "ui"], text=True)
    tracked = {name if name.startswith("evenhand/") else f"evenhand/{name}" for name in listed.splitlines()}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "build", "--quiet", "--outdir", folder], check=True)
        with ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    if packed != tracked:
        sys.exit(f"Not in the wheel: {sorted(tracked - packed)}\nNot in git: {sorted(packed - tracked)}")
    print(f"The wheel holds all {len(tracked)} files.")


if __name__ == "__main__":
    main()
