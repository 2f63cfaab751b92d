"""Go on with the open prompts of a run that stopped early, after saying at most what that draws."""

from dataclasses import replace

from evenhand.api import Run
from evenhand.render.stopping import open_table, suggested_cap
from evenhand.ui.action import Action
from evenhand.ui.markup import Template
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import inform, whole_number

_CAPS, _MOST_LISTED, _MOST_OFFERED = (32, 64, 128, 256, 512, 1024, 2048, 4096), 8, 200


def _request(visit: Visit) -> tuple[int, str | None]:
    """The cap, and the one prompt to go on with if any is chosen."""
    return whole_number(visit.form["n"], "Images per prompt, at most"), visit.form["prompt"] or None


def _ask(visit: Visit, run: Run, n: int | None, prompt: str | None, give_up: bool | None) -> None:
    report = run.report()
    table, suggested = open_table(report), suggested_cap(report)
    still_open = {row[0] for row in table.rows}
    images = {each.prompt: each.images for each in report.prompts if each.prompt in still_open or each.in_a_set}
    fewest = images.get(prompt or "") or min(images.values(), default=0)
    caps = sorted(cap for cap in {*_CAPS, 2 * fewest, suggested or 0} if cap > fewest)
    cap = next((each for each in (n, suggested) if each in caps), None) or caps[0]
    unlisted = f"And {len(table.rows) - _MOST_LISTED:,} more." if len(table.rows) > _MOST_LISTED else ""
    visit.dialog = _HTML.draw_more(
        run,
        None if report.thin else replace(table, rows=table.rows[:_MOST_LISTED], caption=unlisted),
        [text for text in images if text in still_open][:_MOST_OFFERED],
        prompt,
        caps,
        cap,
        report.thin if give_up is None else give_up,
        run.forecast_more(cap, prompt),
    )


@Action
def ask_to_draw_more(visit: Visit, run: int) -> None:
    _ask(visit, visit.study.run(run), None, None, None)


@Action
def change_what_to_draw(visit: Visit, run: int, images: int) -> None:
    """It is given the arguments of the form's own call."""
    _ask(visit, visit.study.run(run), *_request(visit), "give_up" in visit.form)


@Action
def draw_more(visit: Visit, run: int, images: int) -> None:
    """`images` is the forecast that the user has seen, which is never exceeded."""
    stopped, (n, prompt), give_up = visit.study.run(run), _request(visit), "give_up" in visit.form
    if stopped.forecast_more(n, prompt).images > images:
        inform("That could now take more images than was said. Check the forecast, and press again.")
        return _ask(visit, stopped, n, prompt, give_up)
    visit.follow(stopped.draw_more(n, prompt, give_up), "generate")
    visit.choices.run = run


_HTML = Template("dialogs/drawing_more.html", start=draw_more, change_what_to_draw=change_what_to_draw)
