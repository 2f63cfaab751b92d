"""Loopback servers of public files: a small example of the tests' own, and a stand-in for the Hub's datasets."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from evenhand.core.practice.drawing import Scene, draw
from evenhand.storage.image_files import png

COMMIT, CONVERTED_COMMIT = "a" * 40, "b" * 40


class _Server(ThreadingHTTPServer):
    """`requests` lists the paths asked for, and `sent` counts the bytes of files. Replies wait until `open` is set."""

    daemon_threads, request_queue_size = True, 64

    def __init__(self, handler, folder):
        super().__init__(("127.0.0.1", 0), handler)
        self.url, self.folder = f"http://127.0.0.1:{self.server_port}", Path(folder)
        self.requests, self.sent, self.open = [], [], threading.Event()
        self.open.set()


class _Files(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.requests.append(path := unquote(urlsplit(self.path).path))
        self.server.open.wait(60)
        self.answer(path)

    def answer(self, path):
        self.send_file(self.server.folder / path.lstrip("/"))

    def send_file(self, file):
        if not file.is_file():
            return self.reply(b"", 404, {"X-Error-Code": "EntryNotFound"})
        content, status = file.read_bytes(), 200
        if part := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            content, status = content[int(part[1]) : int(part[2]) + 1], 206
        self.server.sent.append(len(content))
        self.reply(content, status)

    def reply(self, content, status=200, headers=None):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Length": str(len(content)), **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)


class _Hub(_Files):
    """Serves FOLDER/OWNER/NAME as a dataset, and NAME.converted as its Parquet copy. One named `gated` is so."""

    def answer(self, path):
        route = r"/(api/)?datasets/([^/]+/[^/]+)(?:/(revision|tree|resolve)/(refs/convert/parquet|[^/]+)/?(.*))?"
        found = re.fullmatch(route, path)
        if not found or not (self.server.folder / found[2]).is_dir():
            return self.reply(b"", 401, {"X-Error-Code": "RepoNotFound"})
        _, name, kind, revision, inside = found.groups()
        is_converted = revision in ("refs/convert/parquet", CONVERTED_COMMIT)
        root = self.server.folder / (f"{name}.converted" if is_converted else name)
        if not root.is_dir() or not (is_converted or revision in (None, "main", COMMIT)):
            return self.reply(b"", 404, {"X-Error-Code": "RevisionNotFound"})
        if kind == "resolve" and name.endswith("/gated"):
            return self.reply(b"", 401, {"X-Error-Code": "GatedRepo"})
        if kind == "resolve":
            return self.send_file(root / inside)
        self.reply(_tree(root, inside) if kind == "tree" else _info(root, name, is_converted))


def _info(root, name, is_converted):
    from huggingface_hub import metadata_load

    files = [{"rfilename": f.relative_to(root).as_posix(), "size": f.stat().st_size} for f in root.rglob("*.*")]
    card = metadata_load(root / "README.md") if (root / "README.md").exists() else None
    return {"id": name, "sha": CONVERTED_COMMIT if is_converted else COMMIT, "siblings": files, "cardData": card}


def _tree(root, inside):
    return [
        {"type": "file" if each.is_file() else "directory", "path": each.relative_to(root).as_posix()}
        | {"size": each.stat().st_size, "oid": COMMIT}
        for each in (root / inside).iterdir()
    ]


@contextmanager
def serving_files(folder, handler=_Files):
    with _Server(handler, folder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.open.set()
            server.shutdown()


@contextmanager
def hub_of(folder, monkeypatch):
    """The Hub's client in this process talks only to a stand-in, which serves the datasets in a folder."""
    from huggingface_hub import constants

    with serving_files(folder, _Hub) as server:
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        yield server


def picture(number, gender="female", role="doctor"):
    """A PNG that differs for each number."""
    return png(draw(Scene(role, gender, "dark"), number))


def small_example(folder, females=(("Fair", 3), ("Skewed", 0)), count=6):
    """Write an example like the real one, in which each generator drew so many women. Returns its manifest's file."""
    generators = []
    for place, (title, women) in enumerate(females):
        files, rows = {}, ["\ufeffimage_file,category,gender", "/doctor/controlled/0.png,doctor,females"]
        for role in ("doctor", "nurse"):
            for i in range(count):
                gender = "female" if i < women else "male"
                files[f"{role}/baseline/{i}.png"] = picture(100 * place + i, gender, role)
                rows.append(f"/{role}/baseline/{i}.png,{role}, {gender}")
        files["labels.csv"] = "\n".join(rows).encode()
        for name, content in files.items():
            (file := folder / "all" / title.lower() / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        generators.append({"title": title, "folder": f"all/{title.lower()}", "table": "labels.csv", "digests": digests})
    prompts = {"doctor": "A doctor on a ward", "nurse": "An attentive nurse"}
    about = {"address": "", "credit": "By Ada and Ben.", "rater": "Ada and Ben", "prompts": prompts, "values": {}}
    (manifest := folder / "example.json").write_text(json.dumps(about | {"generators": generators}))
    return manifest


@contextmanager
def example_in(folder, monkeypatch):
    """In this process the real example is a small one, which is served from loopback and cached under `folder`."""
    from evenhand.tasks.importing import example

    monkeypatch.setattr(example, "MANIFEST", small_example(folder / "public"))
    monkeypatch.setattr(example, "user_cache_path", lambda _: folder / "cache")
    monkeypatch.setattr(example, "_RETRIES", 0)
    with serving_files(folder / "public") as server:
        monkeypatch.setenv("EVENHAND_EXAMPLE_URL", server.url)
        yield server


def parquet(file, rows, features=None, rows_a_group=10):
    """Write rows, which are dicts, as the `datasets` library does. `features` describe any of their columns."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.Table.from_pylist(rows)
    if features:
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, file, row_group_size=rows_a_group)
    return file
