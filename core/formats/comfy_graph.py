"""Find the prompts in a ComfyUI workflow of the API format, by following its links back from the samplers."""

import re
from collections.abc import Iterator
from typing import Any, Literal, TypeGuard

Graph = dict[str, dict[str, Any]]
Input = tuple[str, str]  # a node's id, and the name of one of its inputs
Side = Literal["positive", "negative"]
_HOLDS_TEXT = re.compile(
    r"(populated_|wildcard_)?(text|string|prompt|value)(_?[a-z]|_?\d+)?|clip_[lg]|t5xxl", re.IGNORECASE
)
_CARRIES_TEXT = re.compile(r"cond|text|string|prompt|value|clip_[lg]|t5xxl|pipe|source|input|anything", re.IGNORECASE)


def is_graph(found: Any) -> TypeGuard[Graph]:
    nodes = found.values() if isinstance(found, dict) else ()
    return bool(nodes) and all(isinstance(node, dict) and isinstance(node.get("inputs"), dict) for node in nodes)


def text_inputs(graph: Graph, side: Side) -> list[Input]:
    """The inputs whose typed text reaches a sampler as its positive, or its negative, prompt."""
    found: list[Input] = []
    for node, fields in graph.items():
        kind = fields.get("class_type", "")
        names = [side, "conditioning"] if "Guider" in kind and side == "positive" else [side]
        for name in names if re.search("Sampler|Guider", kind) else ():
            found += _behind(graph, (node, name), side, set())
    return list(dict.fromkeys(found))


def _behind(graph: Graph, place: Input, side: Side, seen: set[str]) -> Iterator[Input]:
    value = graph[place[0]]["inputs"].get(place[1])
    if isinstance(value, str):
        yield place
    elif isinstance(value, list) and value and (node := str(value[0])) in graph and node not in seen:
        if graph[node].get("class_type") == "ConditioningZeroOut":
            return
        inputs, other = graph[node]["inputs"], "negative" if side == "positive" else "positive"
        sided = [name for name in inputs if re.fullmatch(rf"(text_|base_)?{side}(_prompt|_[gl])?", name)]
        for name in sided or [name for name in inputs if other not in name.lower()]:
            pattern = _HOLDS_TEXT.fullmatch if isinstance(inputs[name], str) else _CARRIES_TEXT.search
            if sided or pattern(name):
                yield from _behind(graph, (node, name), side, seen | {node})
