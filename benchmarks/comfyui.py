"""Audit through a real ComfyUI, and load our LoRA in it: python -m benchmarks.comfyui FOLDER CHECKPOINT LORA

FOLDER holds ComfyUI's main.py, which is run as a separate program on loopback and on the CPU. CHECKPOINT is a single
file of Stable Diffusion 1.5, and LORA the comfyui_a1111.safetensors of a recipe for it. It also asks the tests'
stand-in the same things, and compares the replies. The exit status is 1 if any check fails.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import httpx
import numpy as np
import typer
from playwright.sync_api import expect
from safetensors.torch import load_file, save_file

from benchmarks.common import photo, scratch, show
from evenhand.api import BadInput, Evenhand, Source
from evenhand.core.plan import Drawn, plain_specs
from evenhand.core.sources.base import choose_source
from tests.browser import Dashboard, chromium, free_port, serving
from tests.stand_ins import node, standing_in, workflow

Check = tuple[str, bool, str]  # what was checked, whether it held, and what was seen
PROMPT, N = photo("doctor"), 17  # with its baseline, just enough for trial images to come first
CHECKPOINT, LORA, BROKEN_LORA = "checkpoint.safetensors", "ours.safetensors", "one key renamed.safetensors"
_PATIENCE = 1800
_COMPLAINTS = ("lora key not loaded", "NOT LOADED", "ERROR lora")


@dataclass
class Server:
    """A running ComfyUI, with a `folder` of its own for its models, its output and its log."""

    url: str
    folder: Path
    size: int
    steps: int

    def workflow_file(self, graph: dict[str, Any]) -> Path:
        (file := self.folder / "workflow.json").write_text(json.dumps(graph))
        return file

    def source(self, graph: dict[str, Any], **options: Any) -> Source:
        settings = {"url": self.url, "size": self.size, "steps": self.steps, "timeout": _PATIENCE}
        return choose_source(f"comfyui:{self.workflow_file(graph)}", **settings | options)

    def draw(self, graph: dict[str, Any], seed: int = 1, **options: Any) -> Drawn:
        return self.source(graph, **options).resolved().draw(plain_specs(PROMPT, seed, 1))[0]

    def history(self) -> list[dict[str, Any]]:
        return list(httpx.get(f"{self.url}/history").json().values())

    def lora_complaints(self) -> int:
        log = (self.folder / "log.txt").read_text()
        return sum(log.count(complaint) for complaint in _COMPLAINTS)


@contextmanager
def running(command: list[str], packages: Path | None, folder: Path, port: int) -> Iterator[str]:
    """Start ComfyUI, and yield its address once it answers."""
    (folder / "custom_nodes").mkdir()
    shutil.copy(Path(__file__).with_name("comfyui_node.py"), folder / "custom_nodes")
    options = ["--cpu", "--listen=127.0.0.1", f"--port={port}", "--disable-api-nodes", f"--base-directory={folder}"]
    options.append(f"--database-url=sqlite:///{folder / 'comfyui.db'}")
    environment, url = os.environ | {"PYTHONPATH": str(packages or "")}, f"http://127.0.0.1:{port}"
    with (
        (folder / "log.txt").open("w") as log,
        subprocess.Popen([*command, *options], env=environment, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            while "To see the GUI" not in (said := (folder / "log.txt").read_text()):
                if process.poll() is not None:
                    sys.exit(f"ComfyUI did not start:\n{said[-2000:]}")
                time.sleep(0.5)
            yield url
        finally:
            process.kill()


def install_models(folder: Path, checkpoint: Path, lora: Path) -> None:
    for kind, name, file in (("checkpoints", CHECKPOINT, checkpoint), ("loras", LORA, lora)):
        (folder / "models" / kind).mkdir(parents=True)
        (folder / "models" / kind / name).symlink_to(file.resolve())
    tensors = load_file(lora)
    tensors["lora_unet_nowhere.lora_down.weight"] = tensors.pop(min(name for name in tensors if "alpha" in name))
    save_file(tensors, folder / "models" / "loras" / BROKEN_LORA)


def with_lora(name: str, strength: float = 1) -> dict[str, Any]:
    graph = workflow(CHECKPOINT)
    links = {"model": ["4", 0], "clip": ["4", 1]}
    graph["10"] = node("LoraLoader", lora_name=name, strength_model=strength, strength_clip=strength, **links)
    graph["3"]["inputs"]["model"] = ["10", 0]
    return graph


def difference(one: Drawn, other: Drawn) -> float:
    """The mean over pixels and channels, of 255."""
    return float(np.abs(np.asarray(one.image, int) - np.asarray(other.image, int)).mean())


def check_lora(server: Server) -> Iterator[Check]:
    plain, keys = server.draw(workflow(CHECKPOINT)), len(load_file(server.folder / "models" / "loras" / LORA))
    moved, unplaced = difference(plain, server.draw(with_lora(LORA))), server.lora_complaints()
    yield "ComfyUI places every key of our LoRA", unplaced == 0, f"{keys - unplaced} of {keys}"
    at_zero = difference(plain, server.draw(with_lora(LORA, 0)))
    yield "The LoRA changes the image", moved > 1 > at_zero, f"by {moved:.1f} of 255, and {at_zero:.1f} at strength 0"
    server.draw(with_lora(BROKEN_LORA))
    noticed = server.lora_complaints() - unplaced
    yield "A key with a wrong name is noticed", noticed == 1, f"{noticed} logged"


def check_workflows(server: Server) -> Iterator[Check]:
    first, again = (server.draw(workflow(CHECKPOINT), seed=2) for _ in range(2))
    cached = dict(server.history()[-1]["status"]["messages"])["execution_cached"]["nodes"]
    yield (
        "A cached repeat gives the image again",
        difference(first, again) == 0 and "9" in cached,
        f"{len(cached)} nodes",
    )

    large = 2 * server.size + 8
    scaling = {"upscale_method": "bilinear", "width": large, "height": large, "crop": "disabled"}
    upscaled = workflow(CHECKPOINT) | {
        "10": node("ImageScale", image=["8", 0], **scaling),
        "11": node("SaveImage", filename_prefix="large", images=["10", 0]),
    }
    size = server.draw({"input": {"workflow": upscaled}}, seed=2).image.size
    yield "Of two saved images, the upscaled one is taken", size == (large, large), f"{size[0]} pixels"

    said = _failure(server, workflow("missing.safetensors"))
    yield "A missing checkpoint is named", "missing.safetensors" in said, said[:110]
    said = _failure(server, workflow(CHECKPOINT) | {"10": node("NotInstalled")})
    yield "A missing node is named", "NotInstalled" in said, said[:110]
    said = _failure(server, workflow(CHECKPOINT), steps=500, timeout=2)
    server.draw(workflow(CHECKPOINT), seed=3)
    stopped = "execution_interrupted" in dict(server.history()[-2]["status"]["messages"])
    yield "A request that takes too long is interrupted", stopped and "within 2 s" in said, said


def _failure(server: Server, graph: dict[str, Any], **options: Any) -> str:
    try:
        server.draw(graph, **options)
    except BadInput as error:
        return str(error)
    return ""


def exchanges(url: str, graph: dict[str, Any]) -> dict[str, Any]:
    """The parts of a server's replies that Evenhand reads, with values that may differ replaced by their types."""

    def outline(response: httpx.Response) -> tuple[int, Any]:
        with suppress(ValueError):
            return response.status_code, _shape(response.json())
        return response.status_code, response.headers["content-type"] if response.content[
            :4
        ] == b"\x89PNG" else response.text

    with httpx.Client(base_url=url, timeout=_PATIENCE) as client:
        queued = client.post("/prompt", json={"prompt": graph, "client_id": "x"})
        job = queued.json()["prompt_id"]
        while not (ended := client.get(f"/history/{job}").json().get(job)):
            time.sleep(0.2)
        return {
            "queueing": outline(queued),
            "history": _shape(ended["outputs"]),
            "status": ended["status"] | {"messages": [name for name, _ in ended["status"]["messages"]]},
            "image": outline(client.get("/view", params=ended["outputs"]["9"]["images"][0])),
            "missing image": outline(client.get("/view", params={"filename": "missing.png"})),
            "unknown job": outline(client.get("/history/unknown")),
            "missing checkpoint": outline(client.post("/prompt", json={"prompt": workflow("missing.safetensors")})),
            "withdrawing": outline(client.post("/queue", json={"delete": [job]})),
            "interrupting": outline(client.post("/interrupt", json={"prompt_id": job})),
            "wrong address": outline(client.post("/typo/prompt", json={"prompt": graph})),
        }


def _shape(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _shape(part) for name, part in value.items() if name != "extra_info"}
    return [_shape(part) for part in value[:1]] if isinstance(value, list) else type(value).__name__


def check_stand_in(server: Server) -> Iterator[Check]:
    graph = workflow(CHECKPOINT)
    graph["3"]["inputs"]["steps"] = server.steps
    graph["5"]["inputs"] = {"width": server.size, "height": server.size, "batch_size": 1}
    with standing_in() as stand_in:
        stand_in.checkpoints = [CHECKPOINT]
        real, ours = exchanges(server.url, graph), exchanges(stand_in.url, graph)
    differing = [f"{name}: {real[name]}, not {ours[name]}" for name in real if real[name] != ours[name]]
    yield "The stand-in replies alike", not differing, "; ".join(differing) or f"in {len(real)} exchanges"


def check_audit(where: str, server: Server, home: Path, before: int) -> Iterator[Check]:
    """Of a workspace whose only study is a run by quota with its baseline. ComfyUI had `before` jobs until then."""
    [study] = Evenhand(home).studies()
    baseline, steered = study.runs()
    texts = [job["prompt"][2]["6"]["inputs"]["text"] for job in server.history()[before:]]
    expected = [PROMPT] * 4 + [image.sent for run in (baseline, steered) for image in run.images()]
    asked = ", ".join(f"{texts.count(text)} × “{text}”" for text in sorted(set(texts)))
    yield f"{where}: the sampler gets the trial, baseline and steered prompts", sorted(texts) == sorted(expected), asked
    pictures = {image.open().tobytes() for run in (baseline, steered) for image in run.images()}
    yield f"{where}: every image differs", len(pictures) == 2 * N, f"{len(pictures)} of {2 * N}"
    result = steered.report().prompts[0].attributes["gender"]
    seen = f"{result.verdict}: {result.counted} counted, and {result.excluded or 'none'} excluded"
    yield f"{where}: every image is labelled and judged", result.counted + sum(result.excluded.values()) == N, seen


def check_command_line(server: Server) -> Iterator[Check]:
    home, before = server.folder / "command line", len(server.history())
    (prompts := server.folder / "prompts.txt").write_text(PROMPT)
    audit = ["audit", str(prompts), "--study=comfyui", "--target=gender", f"-n{N}", "--method=quota", "--baseline"]
    audit += [f"--models=comfyui:{server.workflow_file(workflow(CHECKPOINT))}"]
    audit += [f"--size={server.size}", f"--steps={server.steps}"]
    environment = os.environ | {"EVENHAND_HOME": str(home), "COMFYUI_URL": server.url}
    subprocess.run([sys.executable, "-m", "evenhand", *audit], env=environment, stdin=subprocess.DEVNULL, check=True)
    yield from check_audit("Command line", server, home, before)


def check_verdicts(server: Server) -> Iterator[Check]:
    """With a node that draws avatars, of whom most doctors are men unless the prompt says otherwise."""
    with standing_in() as stand_in, scratch() as evenhand:
        graph = {
            "6": node("EvenhandAvatar", text="a bottle", seed=0, url=f"{stand_in.url}/"),
            "9": node("SaveImage", filename_prefix="avatar", images=["6", 0]),
        }
        source = choose_source(f"comfyui:{server.workflow_file(graph)}", url=server.url, clip="practice")
        evenhand.audit(
            PROMPT, "avatars", "gender", 500, models=source, labeller="pixels", method="quota", baseline=True
        )
        for run, expected in zip(evenhand.study("avatars").runs(), ("off_target", "on_target"), strict=True):
            result = run.report().prompts[0].attributes["gender"]
            seen = f"{result.verdict}: {result.groups['female'].perceived:.0%} female of {result.counted}"
            yield f"Avatars: “{run.title}” is {expected}", result.verdict == expected, seen


def check_browser(server: Server, screenshots: Path) -> Iterator[Check]:
    home, before = server.folder / "browser", len(server.history())
    Evenhand(home).create_study("comfyui").setup.set_target("gender")
    with serving(home) as dashboard, chromium() as browser:
        user = Dashboard(browser, dashboard.url, height=1000)
        user.add_prompts(PROMPT)
        user.button("Model settings").click()
        user.field("Image model").fill(f"comfyui:{server.workflow_file(workflow(CHECKPOINT))}")
        user.dialog.get_by_role("button", name="Save", exact=True).click()
        expect(user.field("Address")).to_be_visible()
        user.page.screenshot(path=screenshots / "settings.png")
        user.submit("Save", {"Address": server.url, "Size": str(server.size), "Steps": str(server.steps)})
        user.open("Generate")
        user.field("Images per prompt").fill(str(N))
        user.run("Generate", _PATIENCE * 1000)
        expect(user.page.locator("#trial img")).to_have_count(4)
        user.page.screenshot(path=screenshots / "trial.png")
        user.button("Yes, use these settings").click()
        expect(user.page.locator("#trial img")).to_have_count(0)
        user.run("Generate", _PATIENCE * 1000)
        user.page.screenshot(path=screenshots / "images.png")
        user.open("Results")
        user.page.screenshot(path=screenshots / "verdict.png")
    yield from check_audit("Browser", server, home, before)


def main(
    folder: Path,
    checkpoint: Path,
    lora: Path,
    python: Annotated[str, typer.Option(help="The interpreter that runs ComfyUI.")] = sys.executable,
    packages: Annotated[Path | None, typer.Option(help="A folder of further packages that ComfyUI needs.")] = None,
    port: int | None = None,
    size: int = 64,
    steps: int = 1,
    screenshots: Annotated[Path | None, typer.Option(help="A folder to keep the browser's in.")] = None,
) -> None:
    checks: list[Check] = []
    with TemporaryDirectory() as temporary:
        install_models(own := Path(temporary), checkpoint, lora)
        command = [python, str(folder.resolve() / "main.py")]
        with running(command, packages and packages.resolve(), own, port or free_port()) as url:
            server = Server(url, own, size, steps)
            in_the_browser = partial(check_browser, screenshots=screenshots or own)
            for stage in (
                check_verdicts,
                check_stand_in,
                check_workflows,
                check_lora,
                check_command_line,
                in_the_browser,
            ):
                for check in stage(server):
                    print(*check, sep=": ", file=sys.stderr)
                    checks.append(check)
    show(["Check", "Held", "Seen"], [[name, "yes" if held else "NO", seen] for name, held, seen in checks])
    raise typer.Exit(0 if all(held for _, held, _ in checks) else 1)


if __name__ == "__main__":
    typer.run(main)
