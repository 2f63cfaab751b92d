"""One loopback server that answers as each image service does, and draws avatars by rule.

Its ComfyUI follows a real one, which `benchmarks.comfyui` compares it with. The others follow their documentation.
"""

import base64
import io
import json
import threading
import time
import uuid
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qs, urlsplit

from PIL import Image

from evenhand.core.plan import plain_specs
from evenhand.core.practice.pixels import read_pixels
from evenhand.core.sources.base import choose_source
from evenhand.storage.image_files import png

SERVICES = ("openai", "hf", "a1111", "comfyui")
KEY = "sk-a-key-that-must-be-stored-nowhere"


def node(kind, **inputs):
    return {"class_type": kind, "inputs": inputs}


def workflow(checkpoint="avatars.safetensors", text="a bottle in a landscape"):
    """ComfyUI's usual text-to-image graph, in the API format."""
    sampling = {"seed": 5, "steps": 20, "cfg": 8, "sampler_name": "euler", "scheduler": "normal", "denoise": 1}
    links = {"model": ["4", 0], "positive": ["6", 0], "negative": ["7", 0], "latent_image": ["5", 0]}
    return {
        "3": node("KSampler", **sampling, **links),
        "4": node("CheckpointLoaderSimple", ckpt_name=checkpoint),
        "5": node("EmptyLatentImage", width=512, height=512, batch_size=4),
        "6": node("CLIPTextEncode", text=text, clip=["4", 1]),
        "7": node("CLIPTextEncode", text="text, watermark", clip=["4", 1]),
        "8": node("VAEDecode", samples=["3", 0], vae=["4", 2]),
        "9": node("SaveImage", filename_prefix="evenhand", images=["8", 0]),
    }


class Refused(Exception):
    pass


class StandIn(ThreadingHTTPServer):
    """`faults` are met in turn by the next requests for an image, and `download_faults` by those that fetch one.

    A fault is a status, for which nothing is drawn, or else what befalls an image that was drawn: "hang", "damaged",
    "hang up", or "dead link". It refuses the prompts for which `refuses` is true, and with `links` OpenAI's replies
    hold a link in place of the image. `drawn` lists the prompts of the images that it made, and would charge for,
    and `charged` counts them by the key that was sent.
    """

    daemon_threads, request_queue_size = True, 64

    def __init__(self, latency=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.latency = f"http://127.0.0.1:{self.server_port}", latency
        self.faults, self.download_faults, self.drawn, self.requests, self.interrupted = [], [], [], [], []
        self.refuses, self.revises, self.links, self.key = (lambda prompt: False), False, False, None
        self.words = lambda gender: f"{gender.capitalize()}."
        self.checkpoints, self.files, self.history = ["avatars.safetensors"], {}, {}
        self.charged, self.under_way, self.most_at_once = Counter(), 0, 0
        self._seeds, self._model, self._counting = count(), choose_source("avatars"), threading.Lock()

    def source(self, kind, folder, **options):
        (folder / "workflow.json").write_text(json.dumps(workflow()))
        model = {"comfyui": folder / "workflow.json", "a1111": "avatars"}.get(kind, "someone/avatars")
        return choose_source(f"{kind}:{model}", **{"url": self.url, "clip": "practice"} | options)

    def next_of(self, faults):
        with self._counting:
            return faults.pop(0) if faults else None

    def picture(self, prompt, seed=None, key=None):
        if self.refuses(prompt):
            raise Refused
        with self._counting:
            self.drawn.append(prompt)
            self.charged[key] += 1
            self.under_way += 1
            self.most_at_once = max(self.most_at_once, self.under_way)
        until = time.monotonic() + self.latency
        [drawn] = self._model.draw(plain_specs(prompt, next(self._seeds) if seed is None else seed, 1))
        time.sleep(max(0, until - time.monotonic()))
        with self._counting:
            self.under_way -= 1
        return png(drawn.image)


class _Handler(BaseHTTPRequestHandler):
    fault = None

    def log_message(self, *_):
        pass

    def reply(self, content, status=200, **headers):
        """Bytes are an image, text is sent as it is, and anything else as JSON."""
        if self.fault in ("hang", "hang up"):
            return time.sleep(3 if self.fault == "hang" else 0)
        kind = {bytes: "image/png", str: "text/plain"}.get(type(content), "application/json")
        if not isinstance(content, bytes):
            content = (content if isinstance(content, str) else json.dumps(content)).encode()
        with suppress(OSError):
            self.send_response(status)
            for name, value in (headers | {"Content-Type": kind, "Content-Length": len(content)}).items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            self.wfile.write(content)

    def signed_in(self):
        key, given = self.server.key, self.headers.get("Authorization")
        if key and given not in (f"Bearer {key}", f"Basic {base64.b64encode(key.encode()).decode()}"):
            self.reply({"error": {"message": f"Incorrect API key provided: {given}"}}, 401)
            return False
        return True

    def do_GET(self):
        server, (_, _, path, query, _) = self.server, urlsplit(self.path)
        name = path.rpartition("/")[2]
        if path.startswith("/files/") or path == "/view":
            name = parse_qs(query).get("filename", [name])[0]
            if status := server.next_of(server.download_faults) or (name not in server.files and 404):
                return self.reply("", status, retry_after=0.01)
            return self.reply(server.files[name])
        if not self.signed_in():
            return None
        titles = [f"{file} [6ce0161689]" for file in server.checkpoints]
        if path == "/sdapi/v1/sd-models":
            self.reply([{"title": title, "model_name": title.partition(".safetensors")[0]} for title in titles])
        elif path == "/sdapi/v1/options":
            self.reply({"sd_model_checkpoint": titles[0]})
        elif path.startswith("/history/"):
            self.reply({name: server.history[name]} if name in server.history else {})
        elif path.startswith("/predictions/"):
            self.reply(server.history[name])
        else:
            self.reply("404: Not Found", 404)

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path in ("/queue", "/interrupt"):
            server.interrupted.append(body)
            return self.reply("")
        routes = {
            "/images/generations": self.openai,
            "/chat/completions": self.chat,
            "/sdapi/v1/txt2img": self.a1111,
            "/prompt": self.comfyui,
            "/": self.hugging_face,
            "/v1/models/avatars/predictions": self.replicate,
            "/api/v3/avatars": self.wavespeed,
        }
        if self.path not in routes:
            # ComfyUI serves its pages' files under every other path, so it has no 404 for a POST.
            is_comfyui = self.path.endswith("/prompt")
            return self.reply(*(("405: Method Not Allowed", 405) if is_comfyui else ("404: Not Found", 404)))
        server.requests.append(body)
        if not self.signed_in():
            return None
        self.fault = server.next_of(server.faults)
        if isinstance(self.fault, int):
            return self.reply({"error": {"message": "Not now."}}, self.fault, retry_after=0.01)
        return routes[self.path](body)

    def picture(self, prompt, seed=None):
        content = self.server.picture(prompt, seed, self.headers.get("Authorization", "").removeprefix("Bearer "))
        return content[: len(content) // 2] if self.fault == "damaged" else content

    def saved(self, content):
        """The name under which an image can be fetched."""
        name = f"{uuid.uuid4().hex}.png"
        if self.fault != "dead link":
            self.server.files[name] = content
        return name

    def link(self, content):
        return f"{self.server.url}/files/{self.saved(content)}"

    def chat(self, body):
        """A vision model that reads an avatar's gender, and says it as `words` has it."""
        [picture, _] = body["messages"][0]["content"]
        image = Image.open(io.BytesIO(base64.b64decode(picture["image_url"]["url"].partition(",")[2])))
        said = self.server.words(next(iter(read_pixels(image)[0] & {"female", "male"}), "unclear"))
        with self.server._counting:
            self.server.charged[self.headers.get("Authorization", "").removeprefix("Bearer ")] += 1
        return self.reply({"choices": [{"message": {"role": "assistant", "content": said}}]})

    def openai(self, body):
        assert body.keys() <= {"model", "prompt", "n", "size", "quality"} and "model" in body
        try:
            content = self.picture(body["prompt"])
        except Refused:
            error = {"message": "Rejected by the safety system.", "code": "moderation_blocked"}
            return self.reply({"error": error}, 400)
        image = {"url": self.link(content)} if self.server.links else {"b64_json": base64.b64encode(content).decode()}
        revised = {"revised_prompt": f"{body['prompt']}, in soft light"} if self.server.revises else {}
        return self.reply({"created": 0, "data": [image | revised]})

    def hugging_face(self, body):
        try:
            self.reply(self.picture(body["inputs"], body["parameters"]["seed"]))
        except Refused:
            self.reply({"error": "NSFW content was detected."}, 422)

    def replicate(self, body):
        try:
            link = self.link(self.picture(body["input"]["prompt"], body["input"]["seed"]))
            self.reply({"status": "succeeded", "output": [link], "error": None}, 201)
        except Refused:
            self.reply({"status": "failed", "output": None, "error": "NSFW content detected."}, 201)

    def wavespeed(self, body):
        try:
            ended = {"status": "completed", "outputs": [self.link(self.picture(body["prompt"], body["seed"]))]}
        except Refused:
            ended = {"status": "failed", "error": "Content flagged as potentially sensitive."}
        self.server.history[job := uuid.uuid4().hex] = {"data": ended}
        self.reply({"data": {"urls": {"get": f"{self.server.url}/predictions/{job}"}}})

    def a1111(self, body):
        image = base64.b64encode(self.picture(body["prompt"], body["seed"])).decode()
        self.reply({"images": [image], "info": json.dumps({"all_prompts": [body["prompt"]]})})

    def comfyui(self, body):
        """It checks the graph, queues it and answers at once. What then befalls it shows only in its history."""
        graph, job = body["prompt"], str(uuid.uuid4())
        if errors := _missing_checkpoints(graph, self.server.checkpoints):
            error = {"type": "prompt_outputs_failed_validation", "message": "Prompt outputs failed validation"}
            return self.reply({"error": error | {"details": ""}, "node_errors": errors}, 400)
        hangs = self.fault == "hang"
        self.fault = None if hangs else self.fault
        self.reply({"prompt_id": job, "number": len(self.server.requests), "node_errors": {}})
        if not hangs:
            self.server.history[job] = self.executed(graph, job)
        return None

    def executed(self, graph, job):
        inputs = [fields["inputs"] for fields in graph.values()]
        text = next(own[name] for own in inputs for name in ("text", "prompt") if name in own)
        seed = next(own[name] for own in inputs for name in ("seed", "noise_seed") if name in own)
        messages = [["execution_start", {"prompt_id": job}], ["execution_cached", {"nodes": [], "prompt_id": job}]]
        try:
            image = {"filename": self.saved(self.picture(text, seed)), "subfolder": "", "type": "output"}
        except Refused:
            messages.append(["execution_error", {"prompt_id": job, "exception_message": "Blocked for safety.\n"}])
            return {"outputs": {}, "status": {"status_str": "error", "completed": False, "messages": messages}}
        messages.append(["execution_success", {"prompt_id": job}])
        outputs = {name: {"images": [image]} for name, fields in graph.items() if fields["class_type"] == "SaveImage"}
        return {"outputs": outputs, "status": {"status_str": "success", "completed": True, "messages": messages}}


def _missing_checkpoints(graph, known):
    """ComfyUI's `node_errors` for each loader whose file it lacks."""
    errors = {}
    for name, fields in graph.items():
        if (file := fields["inputs"].get("ckpt_name", known[0])) not in known:
            details = f"ckpt_name: '{file}' not in {known}"
            error = {"type": "value_not_in_list", "message": "Value not in list", "details": details}
            errors[name] = {"errors": [error], "dependent_outputs": ["9"], "class_type": fields["class_type"]}
    return errors


@contextmanager
def standing_in(latency=0.0):
    with StandIn(latency) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
