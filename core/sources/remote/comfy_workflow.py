"""Read a ComfyUI workflow of the API format, and put a prompt, a seed and settings into it."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from evenhand.core.errors import BadInput
from evenhand.core.formats.comfy_graph import Graph, Input, is_graph, text_inputs
from evenhand.core.formats.text import read_text

PLACEHOLDER = "{prompt}"
_SEEDS = ("seed", "noise_seed")
_WRAPPERS = ("input", "workflow", "prompt", "output")  # of ComfyUI's own requests, and of hosts such as RunPod
_SETS_THE_SIZE = re.compile(r"Empty.*Latent|ModelSampling|Scheduler", re.IGNORECASE)
_API_NODE = re.compile(
    r"(Gemini|OpenAI|Ideogram|FluxPro|Flux2Pro|FluxKontext(Pro|Max)|Stability|Recraft|Luma|Runway|Kling|ByteDance)"
    r"|Wan.*Api"
)
_MODELS = {"ckpt_name": "checkpoint", "unet_name": "model", "model": "model", "lora_name": "LoRA"}
_SHOWN = (
    _MODELS | {"sampler_name": "sampler"} | {name: name for name in ("steps", "cfg", "guidance", "width", "height")}
)

_SUBJECT = re.compile(r"\s*(an?|the)\s|.*\b(photo\w*|portrait|picture|image|painting) of\b", re.IGNORECASE)
_PERSON = re.compile(
    r"(?<![a-z])(girl|boy|wom[ae]n|m[ae]n|(fe)?male|lady|guy|person|people|child|asian|caucasian|african|skin)s?\b",
    re.IGNORECASE,
)
_MODEL_REFERENCE = re.compile(r"embedding:[\w.\\/-]+|<(?:lora|lyco):[^>]+>")
# Trigger words are made up so as to mean nothing else: CLAYSTYLE, pixel_art, p1x3l, ghiblistyle.
_MADE_UP = re.compile(r"\b(?:[A-Z]{3,}|[^\W_]+_\w+|[A-Za-z]+\d\w*|\d+[A-Za-z]{3}\w*|\w+style|ohwx|sks)\b")


def read_workflow(file: Path) -> Graph:
    """The workflow's nodes, taken out of any request that wraps them."""
    try:
        found = json.loads(read_text(file))
    except (ValueError, RecursionError):
        found = None
    while isinstance(found, dict) and not is_graph(found):
        found = next((found[name] for name in _WRAPPERS if isinstance(found.get(name), dict)), None)
    if not is_graph(found):
        raise BadInput(f"{file} is not a workflow in the API format. In ComfyUI, choose Export (API).")
    return found


def calls_a_paid_api(graph: Graph) -> bool:
    """Whether it has one of ComfyUI's API nodes, which spend the user's credits."""
    return any(_API_NODE.match(fields.get("class_type", "")) for fields in graph.values())


def prompt_templates(graph: Graph) -> dict[Input, str]:
    """The inputs that take the prompt, each with its text around PLACEHOLDER."""
    texts = {
        (node, name): value
        for node, fields in graph.items()
        for name, value in fields["inputs"].items()
        if isinstance(value, str)
    }
    if marked := {place: text for place, text in texts.items() if PLACEHOLDER in text}:
        return marked
    places = text_inputs(graph, "positive") or [place for place in texts if place[1] in ("prompt", "text")]
    if len({texts[place] for place in places}) != 1:
        raise BadInput(f"It is not plain which text in the workflow is the prompt. Write {PLACEHOLDER} there.")
    has_a_lora = any("lora" in fields.get("class_type", "").lower() for fields in graph.values())
    return {place: _template(texts[place], has_a_lora or "<lora:" in texts[place]) for place in places}


def _template(text: str, has_a_lora: bool) -> str:
    """The prompt takes the place of the text, but for what calls up an embedding or a LoRA."""
    kept = _MODEL_REFERENCE.findall(text)
    if has_a_lora:
        kept += _trigger_words(_MODEL_REFERENCE.sub("", text))
    return ", ".join([*kept, PLACEHOLDER])


def _trigger_words(text: str) -> list[str]:
    """The phrases before the subject, and any made-up words from there on. Raises BadInput if that is not plain."""
    phrases = [phrase.strip() for phrase in re.split(r"[,\n]|\.\s", text) if phrase.strip()]
    subject = next((i for i, phrase in enumerate(phrases) if _SUBJECT.match(phrase)), None)
    kept = phrases[:subject] + _MADE_UP.findall(" ".join(phrases[subject or 0 :]))
    # Words about a person, such as "1girl", would decide the very thing that is measured.
    if phrases and (subject is None or _PERSON.search(" ".join(kept))):
        raise BadInput(
            f"The workflow loads a LoRA, and it is not plain which words of “{text[:200]}” call it up. Keep those, "
            f"and write {PLACEHOLDER} in place of the rest."
        )
    return kept


def set_prompt(graph: Graph, prompt: str) -> None:
    for (node, name), template in prompt_templates(graph).items():
        graph[node]["inputs"][name] = template.replace(PLACEHOLDER, prompt)


def set_negative_prompt(graph: Graph, text: str) -> None:
    typed = [
        (node, "negative_prompt") for node in graph if isinstance(graph[node]["inputs"].get("negative_prompt"), str)
    ]
    positive = prompt_templates(graph)
    if not (places := [place for place in text_inputs(graph, "negative") or typed if place not in positive]):
        raise _takes_no("negative prompt")
    for node, name in places:
        graph[node]["inputs"][name] = text


def set_seed(graph: Graph, seed: int) -> None:
    """It also makes each request one image."""
    if not _set(graph, graph, _SEEDS, seed):
        raise BadInput("No node of the workflow has a seed of its own, so every image of a prompt would be alike.")
    _set(graph, graph, ["batch_size"], 1)
    _set(graph, [node for node in graph if calls_a_paid_api({node: graph[node]})], ["n", "num_images"], 1)


def set_steps(graph: Graph, steps: int) -> None:
    if not _set(graph, graph, ["steps"], steps):
        raise _takes_no("steps")


def set_guidance(graph: Graph, guidance: float) -> None:
    """Flux takes its guidance as an input of the model. Its sampler's `cfg` must then stay as it is, which is 1."""
    if not any(_set(graph, graph, names, guidance) for names in (["guidance"], ["cfg", "cfg_conds", "guidance_scale"])):
        raise _takes_no("guidance")


def set_size(graph: Graph, sides: Mapping[str, int]) -> None:
    """That of the image which is drawn first. Nodes that upscale or crop it keep theirs."""
    takes_the_prompt = {node for node, _ in prompt_templates(graph)}
    nodes = [n for n in graph if n in takes_the_prompt or _SETS_THE_SIZE.search(graph[n].get("class_type", ""))]
    for name, side in sides.items():
        if not _set(graph, nodes, [name], side):
            raise _takes_no(name)


def _set(graph: Graph, nodes: Iterable[str], names: Iterable[str], value: float) -> bool:
    """Set these nodes' numbers of these names, and return whether there was any.

    A link is replaced by the number, unless it leads to a node that is being given the same number.
    """
    nodes, names = list(nodes), list(names)
    places = [(node, name) for node in nodes for name in names if name in graph[node]["inputs"]]
    typed = [(node, name) for node, name in places if isinstance(graph[node]["inputs"][name], int | float)]
    origins = {(node, name): _origin(graph[node]["inputs"][name]) for node, name in places}
    linked = [place for place, origin in origins.items() if origin and origin not in {node for node, _ in typed}]
    for node, name in (*typed, *linked):
        graph[node]["inputs"][name] = value
    return bool(typed or linked)


def _origin(value: Any) -> str | None:
    """The node that an input is linked to, if it is a link."""
    return str(value[0]) if isinstance(value, list) and value else None


def _takes_no(setting: str) -> BadInput:
    return BadInput(f"No node of the workflow takes the {setting} that you gave. Leave that out, or add such a node.")


def depth(graph: Graph, node: str) -> int:
    """How many nodes lead to this one. Of two saved images, the one with more is the finished one."""
    seen, waiting = set[str](), [node]
    while waiting:
        if (current := waiting.pop()) in graph and current not in seen:
            seen.add(current)
            waiting += filter(None, map(_origin, graph[current]["inputs"].values()))
    return len(seen)


def summary(graph: Graph) -> str:
    """Its models and main settings, and any text that a prompt is put into."""
    shown = [
        f"{word} {value}"
        for name, word in _SHOWN.items()
        for fields in graph.values()
        if isinstance(value := fields["inputs"].get(name), str | int | float)
    ]
    texts = [f"the text “{template}”" for template in prompt_templates(graph).values() if template != PLACEHOLDER]
    return ", ".join(dict.fromkeys([*shown, *texts]))
