"""The guide "Ship a fix", command by command, with the real reader and the light install."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.request import urlopen
from zipfile import ZipFile

import pytest
from huggingface_hub.constants import HF_HOME

from evenhand import Recipe
from evenhand.core.methods.base import METHODS
from evenhand.core.steering.mix import Response
from evenhand.core.steering.policy import ALL_PROMPTS, Policy
from evenhand.gateway.records import read_log
from evenhand.serving_files import light_requirements, write_serving_files
from tests.browser import free_port
from tests.dockerfile import Image
from tests.evenhand.gateway.process import running_gateway
from tests.guides import GUIDES, run_command, steps_in
from tests.installs import ROOT, bare_python, whole_requirements
from tests.processes import until
from tests.served import KnownRecipe, serve
from tests.studies import DOCTOR, lacking

GUIDE = (GUIDES / "ship-a-fix.md").read_text()
OWN_MODEL = "## If you run the model yourself"
OPENAI, PILOT = "https://api.openai.com/v1", "a pilot on a night flight"


def light_python(folder):
    """An environment with pip and the light install's requirements, and nothing else."""
    python = bare_python(folder, [*light_requirements(), "pip"])
    python.with_name("pip").write_text(f'#!/bin/sh\nexec "{python}" -m pip "$@"\n')
    python.with_name("pip").chmod(0o755)
    return python


class Terminal:
    """Runs the guide's steps. A gateway runs until the next one starts, and OpenAI's client asks each for images."""

    def __init__(self, command, upstream, capsys, folder):
        self._command, self._upstream, self._capsys, self._folder = command, upstream, capsys, folder
        self._port, self.gateway, self.output, self.sent = str(free_port()), ExitStack(), {}, []
        self._environment = None

    def run(self, step):
        self.output[step] = self._run(step.replace(OPENAI, self._upstream.url).replace("7970", self._port))

    def _run(self, step):
        if "\n" in step:
            self._capsys.readouterr()
            exec(step, {})
            return self._capsys.readouterr().out
        match shlex.split(step):
            case ["evenhand", "gateway", *rest]:
                self._serve([sys.executable, "-m", "evenhand", "gateway", *rest])
            case ["serving/bin/evenhand", *_] as words:
                self._serve(words, env=self._environment)
            case ["evenhand", *_]:
                return run_command(self._command, step)
            case ["docker", "build", *_, context]:
                (root := self._folder / "image").mkdir()
                (root / "models").symlink_to(HF_HOME)
                self._image = Image(Path(context), root, light_python(root / "python"), PIP_NO_INDEX="1", PIP_QUIET="1")
                self._environment = self._image.environment
            case ["docker", "run", "--stop-timeout", _, "-p", _, _, *rest]:
                self._serve(
                    self._image.entry_point(*rest, "--port", self._port),
                    cwd=self._image.folder,
                    env=self._image.environment,
                )
                health_check = [word.replace("7970", self._port) for word in self._image.commands["HEALTHCHECK"]]
                subprocess.run(health_check, env=self._image.environment, check=True)
            case ["python", "-m", "venv", name]:
                light_python(self._folder / name)
            case _:
                return subprocess.check_output(step, shell=True, text=True, env=self._environment)

    def _serve(self, command, **options):
        from openai import OpenAI

        self.gateway.close()
        process = self.gateway.enter_context(running_gateway(command, **options))
        self._upstream.seen.clear()
        OpenAI(base_url=process.url).images.generate(prompt=PILOT, n=2)
        # Outside the rollout, a request is answered before its prompt is read and counted.
        until(lambda: b"evenhand_requests_total{" in urlopen(process.url.replace("/v1", "/metrics")).read())
        self.sent.append(sorted(self._upstream.prompts))

    def said(self, start):
        [found] = [output for step, output in self.output.items() if re.match(start, step)]
        return found


@pytest.mark.slow
def test_the_guide_runs_from_a_recipe_to_its_deployment(command, upstream, capsys, tmp_path, monkeypatch):
    if not shutil.which("curl"):
        lacking("curl")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    Path("deny.txt").write_text("Acme\n")
    Path("prompts.txt").write_text(PILOT)
    terminal = Terminal(command, upstream, capsys, tmp_path)
    with terminal.gateway:
        for step in steps_in(GUIDE.partition(OWN_MODEL)[0]):
            if step.endswith("--study live"):  # by now, real traffic would have come
                first = Recipe.load("fair-service")
                serve(Path("traffic.jsonl"), KnownRecipe(first.card), 130)
            terminal.run(step)
            if step.startswith("evenhand rollout"):
                until(lambda: has_followed(terminal, command("rollout", "fair-service", "--json")), 10)
    recipe_id = Recipe.load("fair-service").id
    in_shadow, _, in_docker, taken_back = terminal.sent
    assert in_shadow == taken_back == [PILOT] and all("male pilot" in text for text in in_docker)
    assert terminal.said("from openai") == "None\nNone\n"
    assert f'arm="shadow",name="default",reason="none",recipe="{first.id}"' in terminal.said("curl.*metrics")
    assert all("male pilot" in image["sent"] for image in json.loads(terminal.said("curl.*plan"))["images"])
    assert json.loads(terminal.said("curl.*health"))["recipes"] == {"default": {"id": recipe_id, "rollout": 0}}
    assert f"Recipe {recipe_id} corrects recipe {first.id}" in terminal.said(".*--correct")
    assert Recipe.load("equal").id in terminal.said(".*--recipe equal")
    assert [line.arm for line, _ in read_log(Path("traffic.jsonl"))][:2] == ["shadow"] * 2

    example = steps_in((ROOT / "docs" / "gateway.md").read_text().partition("## Routes")[0])[-1]
    exec(example.replace(OPENAI, upstream.url), {})
    assert upstream.prompts[-1] == "a pilot" and command("rollout", "fair-service", "--json")["percent"] == 50


def has_followed(terminal, folder):
    health = json.loads(terminal._run("curl -s http://127.0.0.1:" + terminal._port + "/health"))
    return health["recipes"]["default"] == {"id": folder["recipe"], "rollout": folder["percent"]}


@pytest.mark.slow
def test_the_guides_commands_for_a_model_of_ones_own_run(command, monkeypatch):
    Path("prompts.txt").write_text(DOCTOR)
    monkeypatch.setattr("evenhand.tasks.reports.stereotypes.SIGLIP", "practice")
    Path("things.txt").write_text("with dark skin")
    cheaper = {
        "evenhand stereotypes": "evenhand stereotypes --vocabulary things.txt",
        "-n 200 --models sd15": "-n 4 --models practice --labeller pixels --option steps=2",
        "--method lora": "--method lora --option rounds=1 --option images=4 --option training_steps=2",
    }
    for step in steps_in(GUIDE.partition(OWN_MODEL)[2]):
        for slow, cheap in cheaper.items():
            step = step.replace(slow, cheap)
        run_command(command, step)
    assert Recipe.load("fair").card.method.steers and Path("fair-lora/pytorch_lora_weights.safetensors").exists()
    assert not Path("fair-lora/Dockerfile").exists()


def test_the_light_install_is_a_part_of_the_whole_with_nothing_heavy(recipe):
    assert set(light_requirements()) < set(whole_requirements())
    write_serving_files(folder := recipe())
    [wheel] = folder.glob("*.whl")
    with ZipFile(wheel) as archive:
        [metadata] = [archive.read(name).decode() for name in archive.namelist() if name.endswith("METADATA")]
    assert not re.search("torch|gradio|sqlalchemy|pandas|transformers", metadata)
    assert f"pip install --no-cache-dir ./{wheel.name}" in (folder / "Dockerfile").read_text()


@pytest.mark.slow
def test_the_light_install_plans_by_an_audits_recipe_whose_source_is_a_plugin(evenhand, tmp_path):
    """Such a card names a source and a labeller, so every one of those must import, and its mix needs SciPy."""
    evenhand.audit(DOCTOR, "s", "gender", 4, method="quota")
    card = Recipe.load(evenhand.recipe("s", tmp_path / "audited").folder).card
    rows = {"female": {"female": 0.5, "male": 0.5}, "male": {"female": 0.0, "male": 1.0}}
    policy = Policy(responses={ALL_PROMPTS: {"gender": Response(rows=rows)}})
    card.model_copy(update={"method": METHODS.make("adaptive"), "policy": policy}).save(folder := tmp_path / "fix")
    write_serving_files(folder)
    (root := tmp_path / "image").mkdir()
    (root / "models").symlink_to(HF_HOME)
    image = Image(folder, root, light_python(root / "python"), PIP_NO_INDEX="1", PIP_QUIET="1")
    script = f"from evenhand import Recipe; print(Recipe.load('.').id, *Recipe.load('.').rewrite({DOCTOR!r}))"
    said = subprocess.check_output(["python", "-c", script], cwd=image.folder, env=image.environment, text=True)
    assert said == f"{Recipe.load(folder).id} A photo of a female doctor\n"
