"""Runs a Dockerfile's steps without Docker, in a folder that stands for the image and with a Python of one's choice."""

import json
import os
import shutil
import subprocess


class Image:
    """`python`'s environment stands for the base image. Absolute paths in WORKDIR and ENV are put under `root`."""

    def __init__(self, context, root, python, **environment):
        self._context, self._root, self.folder, self.commands = context, root, root, {}
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "EVENHAND"))
        }
        self.environment |= {"PATH": f"{python.parent}:/usr/bin:/bin", **environment}
        for line in (context / "Dockerfile").read_text().splitlines():
            if line and not line.startswith("#"):
                self._run(*line.split(" ", 1))

    def _run(self, instruction, rest):
        match instruction:
            case "WORKDIR":
                self.folder = self._root / rest.lstrip("/")
                self.folder.mkdir(parents=True)
            case "COPY":
                source, destination = rest.split()
                copy = shutil.copytree if (self._context / source).is_dir() else shutil.copy
                copy(self._context / source, self.folder / destination)
            case "ENV":
                name, value = rest.split("=")
                self.environment[name] = f"{self._root}{value}" if value.startswith("/") else value
            case "RUN":
                subprocess.run(rest, shell=True, cwd=self.folder, env=self.environment, check=True)
            case "ENTRYPOINT" | "HEALTHCHECK":
                self.commands[instruction] = json.loads(rest[rest.index("[") :])
            case _:
                assert instruction in ("FROM", "USER", "EXPOSE"), instruction

    def entry_point(self, *arguments):
        """What `docker run` starts. With no container around it, it listens on loopback only."""
        return [*self.commands["ENTRYPOINT"], *arguments, "--host", "127.0.0.1"]
