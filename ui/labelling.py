"""The labelling screen. It runs in the browser (assets/web/label.js) and calls the server outside Gradio's queue.

Gradio's own events would drop quick key presses, or apply them to the wrong image.
"""

import json
import secrets
from collections.abc import Callable
from typing import Any

import gradio as gr

from evenhand.api import Answer, Attribute, BadInput, LabelMode, LabelQueue, Run, plain_cause
from evenhand.render.blind_sample import advice
from evenhand.render.chart_style import colour
from evenhand.render.markup import web_file
from evenhand.render.raters import answer_keys, answers_for, question_about
from evenhand.render.wording import spaced
from evenhand.ui.dialogs.people import show_people
from evenhand.ui.site import EXPIRED, Site
from evenhand.ui.visit import Visit
from evenhand.ui.waiting import go_on

_MOST_CARDS = 48
Json = dict[str, Any]


def component(site: Site) -> gr.HTML:
    """Its `input` event says that labels have been saved."""

    def answered(call: Json, work: Callable[[LabelQueue], Json]) -> Json:
        try:
            evenhand = site.evenhand(call["secret"])
            if site.demo and not evenhand.studies():
                raise BadInput(EXPIRED)
            run = evenhand.study(int(call["study"])).run(int(call["run"]))
            return work(run.label_queue(call["attribute"], call["rater"], call["mode"], bool(call["people"])))
        except Exception as error:
            if not (cause := plain_cause(error)):
                raise
            return {"error": cause}

    def cards(call: Json) -> Json:
        after, count = float(call["after"]), min(int(call["count"]), _MOST_CARDS)
        return answered(call, lambda queue: {"cards": queue.cards(after, count), "labelled": queue.labelled()})

    def answer(call: Json) -> Json:
        return answered(call, lambda queue: {"before": queue.answer(list(map(int, call["images"])), call["value"])})

    def undo(call: Json) -> Json:
        def put_back(queue: LabelQueue) -> Json:
            queue.undo([Answer(**old) for old in call["before"]])
            return {}

        return answered(call, put_back)

    def disputed(call: Json) -> Json:
        return answered(call, lambda queue: {"disputed": queue.disputed()})

    def progress(call: Json) -> Json:
        def so_far(queue: LabelQueue) -> Json:
            found = queue.progress()
            return {"more": found.more, "advice": advice(found)}

        return answered(call, so_far)

    return gr.HTML(
        idle(""),
        html_template="<div></div>",
        js_on_load=web_file("label.js"),
        server_functions=[cards, answer, undo, disputed, progress],
        apply_default_css=False,
        elem_id="screen",
    )


def idle(message: str) -> str:
    return json.dumps({"message": message})


def task(visit: Visit, run: Run, attribute: Attribute, mode: LabelMode, people: bool) -> str:
    """What the screen needs in order to start."""
    keys = answer_keys(attribute)
    colours = {name: colour(name, attribute.names) for name in attribute.names}
    options = [
        {
            "value": name,
            "text": name if name in colours else spaced(name),
            "key": keys.get(name, ""),
            "colour": colours.get(name, "transparent"),
        }
        for name in answers_for(attribute)
    ]
    shared = {"secret": visit.secret, "study": visit.study.id, "run": run.number, "attribute": attribute.name}
    shared |= {"rater": visit.rater, "mode": mode, "people": people}
    # The last entry makes the screen start afresh even when nothing else has changed.
    return json.dumps(
        {
            "shared": shared,
            "question": question_about(attribute, "the person in the box" if people else "the main person"),
            "options": options,
            "show_people": show_people.name,
            "awaited": run.labels_awaited.get(attribute.name, 0) if mode == "blind" else 0,
            "go_on": go_on.name,
            "fresh": secrets.token_hex(4),
        }
    )
