"""The gateway against a loopback upstream: the official clients, latency beside LiteLLM, load and the light install.

`python -m benchmarks.gateway TOOLS [PART...]`. LiteLLM and OpenAI's Node client are installed in the folder TOOLS.
"""

import asyncio
import base64
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import venv
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import aiohttp
import httpx
import psutil
from aiohttp import web
from openai import OpenAI

from benchmarks.common import OCCUPATIONS, photo, show
from evenhand import Recipe
from evenhand.gateway.records import read_log
from evenhand.serving_files import write_serving_files
from tests.browser import free_port
from tests.dockerfile import Image
from tests.evenhand.gateway.process import running_gateway
from tests.evenhand.gateway.upstream import Upstream, draw, running_upstream, shown

TARGET, MODEL, KEY = "gender=female:30,male:70", "gpt-image-1", "sk-benchmark"
PROMPTS = [photo(occupation) for occupation in OCCUPATIONS]
_NODE_CLIENT = """
import OpenAI from "openai";
const client = new OpenAI(), prompts = JSON.parse(process.argv[1]), found = [];
for (const [prompt, n] of prompts) {
  const reply = await client.images.generate({model: "gpt-image-1", prompt, n});
  found.push(...reply.data.map(image => [atob(image.b64_json), image.revised_prompt]));
}
console.log(JSON.stringify(found));
"""
# LiteLLM would fetch each of these from the web as it starts.
_LITELLM_LISTS = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")


@contextmanager
def gateway(folder: Path, upstream: Upstream, *options: object) -> Iterator[Any]:
    command = [sys.executable, "-m", "evenhand", "gateway", folder / "fix", "--upstream", upstream.url, "--port", 0]
    with running_gateway([*command, "--log", folder / "traffic.jsonl", *options]) as process:
        yield process


@contextmanager
def litellm(tools: Path, upstream: Upstream) -> Iterator[str]:
    """LiteLLM's proxy, with one model and no database, callback or telemetry. Yields its address."""
    if not (program := tools / "litellm" / "bin" / "litellm").exists():
        venv.create(tools / "litellm", with_pip=True)
        subprocess.run([program.with_name("pip"), "install", "--quiet", "litellm[proxy]"], check=True)
    model = {"model": f"openai/{MODEL}", "api_base": upstream.url, "api_key": KEY}
    config = {"model_list": [{"model_name": MODEL, "litellm_params": model}], "litellm_settings": {"telemetry": False}}
    (file := tools / "litellm.yaml").write_text(json.dumps(config | {"general_settings": {"master_key": KEY}}))
    environment = {f"LITELLM_LOCAL_{name}": "True" for name in _LITELLM_LISTS} | {"LITELLM_LOG": "ERROR"}
    port = free_port()
    command = [program, "--config", file, "--host", "127.0.0.1", "--port", str(port), "--telemetry", "False"]
    with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL, cwd=tools) as process:
        try:
            while not _answers(f"http://127.0.0.1:{port}/health/liveliness"):
                assert process.poll() is None, "LiteLLM did not start."
                time.sleep(1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _answers(url: str) -> bool:
    try:
        return httpx.get(url).is_success
    except httpx.TransportError:
        return False


def clients(folder: Path, tools: Path, upstream: Upstream) -> None:
    """1,000 single requests over eight prompts from each official client, and then one that has to be split."""
    if not (tools / "node" / "node_modules" / "openai").exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", tools / "node", "openai"], check=True)
    asked = [*((prompt, 1) for prompt in random.Random(0).choices(PROMPTS, k=1000)), (PROMPTS[0], 10)]
    with gateway(folder, upstream) as served:
        client = OpenAI(base_url=served.url, api_key=KEY)
        replies = [client.images.generate(model=MODEL, prompt=prompt, n=n) for prompt, n in asked]
        found = {"Python": [(shown(image), image.revised_prompt) for reply in replies for image in reply.data]}
        environment = os.environ | {"OPENAI_BASE_URL": served.url, "OPENAI_API_KEY": KEY}
        command = ["node", "--input-type=module", "-e", _NODE_CLIENT, json.dumps(asked)]
        found["Node"] = json.loads(subprocess.check_output(command, cwd=tools / "node", env=environment))
    rows = [
        [name, len(images), sum("female" in text for text, _ in images[:1000]), sum(a == b for a, b in images)]
        for name, images in found.items()
    ]
    show(["Client", "Images of 1,010", "Female in the 1,000 single requests", "With a true revised_prompt"], rows)


def latency(folder: Path, tools: Path, upstream: Upstream) -> None:
    """One request at a time for a prompt that was read before, straight and through each proxy in shuffled turns."""
    rows, fields = [], {"model": MODEL, "prompt": PROMPTS[0]}
    with gateway(folder, upstream) as served, litellm(tools, upstream) as theirs, httpx.Client(timeout=60) as client:
        urls = [upstream.url, served.url, theirs]
        for kilobytes, turns in ((1, 500), (1500, 150)):
            body = json.dumps(
                {"created": 1, "data": [{"b64_json": base64.b64encode(os.urandom(kilobytes * 1000)).decode()}]}
            )

            async def answer(_: web.Request, body: bytes = body.encode()) -> web.Response:
                return web.Response(body=body, content_type="application/json")

            upstream.answer, took = answer, {url: [] for url in urls}
            for _ in range(30 + turns):
                for url in random.sample(urls, len(urls)):
                    began = time.perf_counter()
                    client.post(
                        f"{url}/images/generations", json=fields, headers={"Authorization": f"Bearer {KEY}"}
                    ).raise_for_status()
                    took[url].append(1000 * (time.perf_counter() - began))
            for name, of in (("Median", median), ("95th percentile", lambda times: quantiles(times, n=20)[-1])):
                straight, ours, other = (of(took[url][30:]) for url in urls)
                added = (ours - straight, other - straight)
                rows.append(
                    [f"{kilobytes:,} kB", name, *(f"{each:.1f}" for each in added), f"{added[0] / added[1]:.2f}"]
                )
    show(["Image", "", "The gateway adds, ms", "LiteLLM adds, ms", "Ratio"], rows)


async def _ask_all(url: str, prompts: list[str], at_once: int, n: int) -> Counter[str]:
    """How many replies were `right`, with n images of their own prompt that say what they were drawn from."""
    tally, waiting = Counter(), iter(prompts)

    async def ask(session: aiohttp.ClientSession) -> None:
        for prompt in waiting:
            async with session.post(f"{url}/images/generations", json={"prompt": prompt, "n": n}) as reply:
                images = (await reply.json()).get("data", [])
            texts = [shown(image) for image in images if shown(image) == image["revised_prompt"]]
            tally["right"] += [text.replace("female ", "").replace("male ", "") for text in texts] == [prompt] * n
            tally["steered"] += any("male " in text for text in texts)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(ask(session) for _ in range(at_once)))
    return tally


def crowd(folder: Path, _: Path, upstream: Upstream) -> None:
    """200 requests at once, each for two images of a prompt of its own, to an upstream that takes 5 s."""

    async def slowly(request: web.Request) -> web.Response:
        await asyncio.sleep(5)
        return await draw(request)

    upstream.answer, rows = slowly, []
    with gateway(folder, upstream) as served:
        for kind in ("New", "The same again"):
            began = time.perf_counter()
            tally = asyncio.run(_ask_all(served.url, [f"A photo of a doctor in room {i}" for i in range(200)], 200, 2))
            rows.append([kind, tally["right"], tally["steered"], f"{time.perf_counter() - began:.1f}"])
    show(["Prompts", "Right, of 200", "Steered", "Seconds"], rows)


def memory(folder: Path, _: Path, upstream: Upstream) -> None:
    """50,000 requests, 32 at a time, with a log and a sample of 1%. One prompt in 25 is new."""
    rows = []
    with gateway(folder, upstream, "--sample", 1, "--keep-days", 1) as served:
        process = psutil.Process(served.pid)
        for done in range(5_000, 50_001, 5_000):
            prompts = [f"A photo of a doctor in room {0 if i % 25 else i}" for i in range(done - 5_000, done)]
            tally = asyncio.run(_ask_all(served.url, prompts, 32, 1))
            rows.append([f"{done:,}", tally["right"], f"{process.memory_info().rss / 1e6:.1f}", process.num_fds()])
    show(["Requests", "Right, of 5,000", "Resident MB", "Open files"], rows)
    print(f"The log has {sum(1 for _ in read_log(folder / 'traffic.jsonl')):,} lines.\n")


def install(folder: Path, _: Path, upstream: Upstream) -> None:
    """The Dockerfile's steps in a new environment, with real downloads, and then a request."""
    venv.create(base := folder / "python", with_pip=True)
    image = Image(folder / "fix", folder / "image", base / "bin" / "python")
    command = image.entry_point("--upstream", upstream.url, "--port", "0")
    with running_gateway(command, cwd=image.folder, env=image.environment) as served:
        [drawn] = OpenAI(base_url=served.url, api_key=KEY).images.generate(prompt=PROMPTS[0]).data
    sizes = [_megabytes(each) for each in (base, folder / "image" / "models", folder / "fix")]
    show(
        ["Packages, with pip, MB", "The reader's model, MB", "The recipe's folder, MB", "Sent"],
        [[*sizes, shown(drawn)]],
    )


def _megabytes(folder: Path) -> int:
    """As the disk has it, in whole blocks."""
    return round(sum(file.lstat().st_blocks * 512 for file in folder.rglob("*")) / 1e6)


def main(tools: str, *names: str) -> None:
    Path(tools).mkdir(parents=True, exist_ok=True)
    for part in (clients, latency, crowd, memory, install):
        if part.__name__ in names or not names:
            with tempfile.TemporaryDirectory() as temporary, running_upstream(remembered=1) as upstream:
                Recipe.from_target(TARGET).card.save(Path(temporary, "fix"))
                write_serving_files(Path(temporary, "fix"))
                part(Path(temporary), Path(tools).resolve(), upstream)


if __name__ == "__main__":
    main(*sys.argv[1:])
