"""The labelling screen. It runs in the browser (assets/web/label.js) and calls the server outside Gradio's queue.

Gradio's own events would drop quick key presses, or apply them to the wrong image.
"""

import json
import secrets
from collections.abc import Callable
from typing import Any

import gradio as gr

from evenhand.charts import colour
from evenhand.core.errors import plain_cause
from evenhand.core.targets.attributes import Attribute
from evenhand.label_queue import Answer, LabelQueue
from evenhand.markup import web_file
from evenhand.records import Run
from evenhand.reporting.wording import spaced
from evenhand.ui.site import Site, Visit
from evenhand.workspace import Workspace

_EXCLUSION_KEYS = {"no_person": "8", "several_people": "9", "unclear": "0"}
_GROUP_KEYS = "1234567qwertyuiopasdfghjkl"
_MOST_CARDS = 48
Call = dict[str, Any]


def component(site: Site) -> gr.HTML:
    def answered(call: Call, work: Callable[[Workspace, LabelQueue], Call]) -> Call:
        try:
            workspace, queue = site.workspace(call["secret"]), LabelQueue(**call["queue"])
            return work(workspace, queue)
        except Exception as error:
            if not (cause := plain_cause(error)):
                raise
            return {"error": cause}

    def cards(call: Call) -> Call:
        count = min(int(call["count"]), _MOST_CARDS)
        return answered(
            call, lambda w, q: {"cards": q.cards(w, float(call["after"]), count), "labelled": q.labelled(w)}
        )

    def answer(call: Call) -> Call:
        return answered(call, lambda w, q: {"before": q.answer(w, list(map(int, call["images"])), call["value"])})

    def undo(call: Call) -> Call:
        return answered(call, lambda w, q: {"undone": q.undo(w, [Answer(**old) for old in call["before"]])})

    return gr.HTML(
        idle(""),
        html_template="<div></div>",
        js_on_load=web_file("label.js"),
        server_functions=[cards, answer, undo],
        elem_id="screen",
    )


def idle(message: str) -> str:
    return json.dumps({"message": message})


def task(visit: Visit, run: Run, attribute: Attribute, rater: str, mode: str) -> str:
    queue = LabelQueue.model_validate({"run": run.id, "attribute": attribute, "rater": rater, "mode": mode})
    keys = dict(zip(attribute.names, _GROUP_KEYS, strict=False))
    options = [
        {"value": name, "text": name, "key": keys.get(name, ""), "colour": colour(name, attribute.names)}
        for name in attribute.names
    ]
    options += [
        {"value": name, "text": spaced(name), "key": key, "colour": "transparent"}
        for name, key in _EXCLUSION_KEYS.items()
        if attribute.about_people or name == "unclear"
    ]
    question = f"Perceived {spaced(attribute.name)}" + (" of the main person" if attribute.about_people else "")
    shared = {"secret": visit.secret, "queue": queue.model_dump(mode="json")}
    # The last entry makes the screen start afresh even when nothing else has changed.
    return json.dumps({"shared": shared, "question": question, "options": options, "fresh": secrets.token_hex(4)})
