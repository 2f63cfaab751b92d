"""One loopback server that answers as each image service documents, and draws with the practice pipeline."""

import base64
import json
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qs, urlsplit

from evenhand.core.plan import plain_specs
from evenhand.core.sources.base import choose_source
from evenhand.storage.image_files import png

SERVICES = ("openai", "hf", "a1111", "comfyui")
KEY = "sk-a-key-that-must-be-stored-nowhere"
WORKFLOW = {
    "3": {"class_type": "KSampler", "inputs": {"seed": 5, "steps": 20, "positive": ["6", 0], "negative": ["7", 0]}},
    "5": {"class_type": "EmptyLatentImage", "inputs": {"width": 512, "height": 512, "batch_size": 4}},
    "6": {"class_type": "CLIPTextEncode", "inputs": {"text": "a bottle in a landscape"}},
    "7": {"class_type": "CLIPTextEncode", "inputs": {"text": "text, watermark"}},
    "9": {"class_type": "SaveImage", "inputs": {"images": ["3", 0]}},
}


class Refused(Exception):
    pass


class StandIn(ThreadingHTTPServer):
    """`faults` are met in turn by the next requests for an image: a status, "hang" or "damaged".

    It refuses the prompts for which `refuses` is true, and `drawn` lists the prompts of the images that it made.
    """

    daemon_threads, request_queue_size = True, 64

    def __init__(self, latency=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.latency = f"http://127.0.0.1:{self.server_port}", latency
        self.faults, self.drawn, self.requests, self.interrupted, self.jobs = [], [], [], [], {}
        self.refuses, self.revises, self.key = (lambda prompt: False), False, None
        self.under_way = self.most_at_once = 0
        self._seeds, self._model, self._counting = count(), choose_source("practice"), threading.Lock()

    def source(self, kind, folder, **options):
        (folder / "workflow.json").write_text(json.dumps(WORKFLOW))
        model = {"comfyui": folder / "workflow.json", "a1111": "avatars"}.get(kind, "someone/avatars")
        return choose_source(f"{kind}:{model}", url=self.url, clip="practice", **options)

    def picture(self, prompt, seed=None):
        if self.refuses(prompt):
            raise Refused
        with self._counting:
            self.under_way += 1
            self.most_at_once = max(self.most_at_once, self.under_way)
        until = time.monotonic() + self.latency
        [drawn] = self._model.draw(plain_specs(prompt, next(self._seeds) if seed is None else seed, 1))
        time.sleep(max(0, until - time.monotonic()))
        with self._counting:
            self.under_way -= 1
            self.drawn.append(prompt)
        return png(drawn.image)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, content, status=200, **headers):
        is_image = isinstance(content, bytes)
        content = content if is_image else json.dumps(content).encode()
        headers |= {"Content-Type": "image/png" if is_image else "application/json", "Content-Length": len(content)}
        with suppress(OSError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            self.wfile.write(content)

    def do_GET(self):
        _, _, path, query, _ = urlsplit(self.path)
        jobs = self.server.jobs
        if path == "/sdapi/v1/sd-models":
            self.reply([{"title": "avatars.safetensors [6ce0161689]", "model_name": "avatars"}])
        elif path == "/view":
            self.reply(jobs[parse_qs(query)["filename"][0]])
        elif (job := path.removeprefix("/history/")) in jobs:
            images = [{"filename": job, "subfolder": "", "type": "output"}]
            ended = {"status": {"status_str": "success", "messages": []}, "outputs": {"9": {"images": images}}}
            self.reply({job: ended})
        else:
            self.reply({})

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path in ("/queue", "/interrupt"):
            server.interrupted.append(body)
            return self.reply({})
        server.requests.append(body)
        if server.key and (given := self.headers.get("Authorization")) != f"Bearer {server.key}":
            return self.reply({"error": {"message": f"Incorrect API key provided: {given}"}}, 401)
        self.fault = server.faults.pop(0) if server.faults else None
        if self.fault == "hang":
            return self.reply({"prompt_id": "stuck"}) if self.path == "/prompt" else time.sleep(3)
        if isinstance(self.fault, int):
            return self.reply({"error": {"message": "Not now."}}, self.fault, retry_after=0.01)
        routes = {"/images/generations": self.openai, "/sdapi/v1/txt2img": self.a1111, "/prompt": self.comfyui}
        routes.get(self.path, self.hugging_face)(body)

    def picture(self, prompt, seed=None):
        content = self.server.picture(prompt, seed)
        return content[: len(content) // 2] if self.fault == "damaged" else content

    def openai(self, body):
        assert body.keys() <= {"model", "prompt", "n", "size", "quality"} and "model" in body
        try:
            image = {"b64_json": base64.b64encode(self.picture(body["prompt"])).decode()}
        except Refused:
            return self.reply(
                {"error": {"message": "Rejected by the safety system.", "code": "moderation_blocked"}}, 400
            )
        revised = {"revised_prompt": f"{body['prompt']}, in soft light"} if self.server.revises else {}
        self.reply({"created": 0, "data": [image | revised]})

    def hugging_face(self, body):
        try:
            self.reply(self.picture(body["inputs"], body["parameters"]["seed"]))
        except Refused:
            self.reply({"error": "NSFW content was detected."}, 422)

    def a1111(self, body):
        image = base64.b64encode(self.picture(body["prompt"], body["seed"])).decode()
        self.reply({"images": [image], "info": json.dumps({"all_prompts": [body["prompt"]]})})

    def comfyui(self, body):
        graph, job = body["prompt"], uuid.uuid4().hex
        self.server.jobs[job] = self.picture(graph["6"]["inputs"]["text"], graph["3"]["inputs"]["seed"])
        self.reply({"prompt_id": job, "number": 0, "node_errors": {}})


@contextmanager
def standing_in(latency=0.0):
    with StandIn(latency) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
