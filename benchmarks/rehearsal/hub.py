"""A loopback stand-in for the Hugging Face Hub, so that a preset is downloaded by its own name as on a first run."""

import hashlib
import json
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

_COMMIT = "e" * 40
_ROUTE = re.compile(r"(?:/api/models)?/(?P<model>[^/]+/[^/]+)(?:/(?P<verb>revision|tree|resolve)/[^/]+/?(?P<file>.*))?")
# Beside its half-precision files, a real repository has the same weights in these larger forms.
_LARGER_FORMS = (".safetensors", ".bin", ".fp16.bin")


def files_of(folder: Path) -> dict[str, Path]:
    """A repository's files by name. The larger forms are only other names for the half-precision files."""
    files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()}
    halves = {name.removesuffix(".fp16.safetensors"): file for name, file in files.items() if ".fp16." in name}
    return files | {stem + form: file for stem, file in halves.items() for form in _LARGER_FORMS}


def _digest(model: str, name: str) -> str:
    return hashlib.sha1(f"{model}/{name}".encode()).hexdigest()


@contextmanager
def serving(folders: Mapping[str, Path]) -> Iterator[str]:
    """Serve each folder under its Hub id. Yields the address, for HF_ENDPOINT."""
    repositories = {model: files_of(folder) for model, folder in folders.items()}

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            route = _ROUTE.fullmatch(unquote(urlsplit(self.path).path))
            if not route or not (files := repositories.get(model := route["model"])):
                self._head(404, {"X-Error-Code": "RepoNotFound"})
            elif route["verb"] == "tree":
                sizes = {name: file.stat().st_size for name, file in files.items() if name.startswith(route["file"])}
                self._json([{"type": "file", "path": n, "size": s, "oid": _digest(model, n)} for n, s in sizes.items()])
            elif route["verb"] != "resolve":
                self._json({"id": model, "sha": _COMMIT, "siblings": [{"rfilename": name} for name in files]})
            elif file := files.get(route["file"]):
                self._head(200, {"ETag": f'"{_digest(model, route["file"])}"'}, file.stat().st_size)
                if self.command == "GET":
                    with file.open("rb") as content:
                        self.connection.sendfile(content)
            else:
                self._head(404, {"X-Error-Code": "EntryNotFound"})

        do_HEAD = do_GET

        def _head(self, status: int, headers: Mapping[str, str], length: int = 0) -> None:
            self.send_response(status)
            for name, value in {**headers, "X-Repo-Commit": _COMMIT, "Content-Length": str(length)}.items():
                self.send_header(name, value)
            self.end_headers()

        def _json(self, content: object) -> None:
            body = json.dumps(content).encode()
            self._head(200, {"Content-Type": "application/json"}, len(body))
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
