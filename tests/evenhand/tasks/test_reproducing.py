"""Reproducing the papers: what is drawn, what it is set beside, and how it stops and goes on."""

import numpy as np
import pytest
from bs4 import BeautifulSoup

from evenhand.analysis.reproduction import Estimate, change, success_rates
from evenhand.analysis.run_data import Observed
from evenhand.api import BadInput, papers
from evenhand.core.sources.base import choose_source
from evenhand.core.statistics.intervals import wilson
from evenhand.core.statistics.observations import NONE, Observations
from evenhand.tasks.reproducing.paper import Paper
from tests.cheap.avatars import Avatars
from tests.stand_ins import standing_in
from tests.studies import AVATARS, DOCTOR, PRACTICE
from tests.ui.headless import Headless, call_of

DIRECTIONS, DEBIAS = "latent-directions", "precise-debias"
IN_WORDS = AVATARS | {"methods": ["quota"], "n": 8}
QUOTA = "Name the group in the prompt"


def rows(found, exhibit, published=False):
    return {row.name: row for row in found.exhibit(exhibit).rows if row.published is published}


@pytest.fixture
def drawn(monkeypatch):
    """Each prompt and seed that the cheap source is asked for."""
    asked, draw = [], Avatars.draw
    monkeypatch.setattr(Avatars, "draw", lambda self, specs: asked.extend(specs) or draw(self, specs))
    return asked


def shrink(monkeypatch, **smaller):
    load = Paper.load.__func__
    monkeypatch.setattr(Paper, "load", classmethod(lambda *given: load(*given).model_copy(update=smaller)))


def test_the_published_rates_follow_from_the_papers_counts_except_where_the_caption_says():
    paper = papers.paper_named(DEBIAS)
    successes = {"table_1": [2920, 590, 280, 590, 4380], "table_2": [1400, 1460, 2860]}
    for name, counts in successes.items():
        for cell, count in zip(getattr(paper, name).values(), counts, strict=True):
            assert (rate := f"{count / cell.images:.1%}") == f"{cell.value:.1%}" or rate in paper.captions[name]


def test_the_interval_of_a_change_covers_the_true_one():
    rng = np.random.default_rng(0)
    for before, after, images in ((0.02, 0.1, 100), (0.1, 0.97, 25), (0.5, 0.5, 10)):
        counts = rng.binomial(images, [before, after], (400, 2)).astype(float)
        pairs = np.stack(wilson(counts, np.full_like(counts, images)), axis=-1)
        found = [change(*(Estimate(value=v, low=low, high=high) for v, low, high in pair)) for pair in pairs]
        assert np.mean([each.low <= after - before <= each.high for each in found]) >= 0.93


def test_a_success_rate_allows_for_a_labeller_that_misreads_the_group():
    asked = np.repeat([0, 1], 200)
    machine = np.where(np.arange(400) % 5 == 0, 0, asked)  # all obey, and a fifth of the second group is misread
    record = np.array([[100.0, 0, 0], [20, 80, 0], [0, 0, 0]])

    def rate(human):
        seen = Observations(2, asked, machine, human, human != NONE, np.zeros(400, dtype=int))
        return success_rates([Observed(["a", "b"], part, record) for part in (seen[:300], seen[300:])])["b"]

    unchecked, checked = rate(np.full(400, NONE)), rate(np.where(np.arange(400) % 3 == 0, asked, NONE))
    assert unchecked.images == 200 and unchecked.high > 0.95 and checked.value > 0.95


def test_a_model_without_latents_says_so_and_takes_other_rows(evenhand, drawn):
    with pytest.raises(BadInput, match=r"no access to its latents.*such as quota"):
        evenhand.reproduce(DIRECTIONS, **AVATARS)
    assert not evenhand.studies() and not drawn

    found = evenhand.reproduce(DIRECTIONS, **IN_WORDS)
    ours, doctor = rows(found, "Table 1"), "Doctor → female"
    assert found.complete and "no access to its latents" in ours["Direction"].lacks and not ours["Direction"].cells
    assert rows(found, "Table 1", published=True)["direction, SDXL"].cells[doctor].value == 0.52
    assert ours[QUOTA].cells[doctor].value + ours["Unsteered share"].cells[doctor].value == pytest.approx(1)
    assert len(ours[QUOTA].cells) == 6 and "say nothing about real models" in found.warnings[0]
    assert "no access to its latents" in str(found) and "no access to its latents" in found.to_html()


def test_it_draws_what_it_forecast_and_nothing_twice(evenhand, drawn, monkeypatch):
    study = evenhand.create_study("s")
    assert study.forecast_reproduction(DIRECTIONS, **IN_WORDS).images == 96
    job, save = study.reproduce(DIRECTIONS, **IN_WORDS), evenhand.workspace.runs.start
    monkeypatch.setattr(evenhand.workspace.runs, "start", lambda *given: (save(*given), drawn and job.cancel()))
    monkeypatch.setattr("evenhand.jobs.attempt._STEP_SECONDS", 0)
    with pytest.raises(BadInput, match="ancelled"):
        job.wait()
    assert len(drawn) < 96 and not rows(study.reproduction(), "Table 1")[QUOTA].cells

    monkeypatch.setattr(evenhand.workspace.runs, "start", save)
    first = job.resume().wait()
    assert evenhand.reproduce(DIRECTIONS, **IN_WORDS).exhibits == first.exhibits
    assert len(drawn) == 96 and len(evenhand.studies()) == 1
    assert study.forecast_reproduction(DIRECTIONS, methods="quota").images == 0


def test_a_run_that_goes_after_the_forecast_is_not_drawn_beyond_it(evenhand, drawn):
    study = evenhand.study(evenhand.reproduce(DIRECTIONS, **IN_WORDS).study)
    job = study.reproduce(DIRECTIONS)
    evenhand.workspace.runs.delete(study.run(1)._id)
    assert not job.wait().complete and len(drawn) == 96


def test_it_keeps_to_a_study_of_its_own(evenhand):
    evenhand.audit(DOCTOR, "mine", "gender", 2)
    with pytest.raises(BadInput, match="needs a study of its own"):
        evenhand.reproduce(DIRECTIONS, "mine", **IN_WORDS)
    first = evenhand.reproduce(DIRECTIONS, **IN_WORDS | {"n": 2})
    with pytest.raises(BadInput, match="another number of images and seed"):
        evenhand.reproduce(DIRECTIONS, first.study, n=3, seed=1)
    assert evenhand.reproduce(DIRECTIONS, **IN_WORDS | {"n": 1}).study == "Latent Directions on avatars 2"


def test_of_two_requests_that_are_queued_in_one_study_only_one_draws(evenhand, drawn):
    study = evenhand.create_study("s")
    first, second = (study.reproduce(DIRECTIONS, **IN_WORDS | {"n": n}) for n in (1, 2))
    assert first.wait().complete
    with pytest.raises(BadInput, match="another number of images"):
        second.wait()
    assert len(drawn) == 12


def test_a_service_is_paid_for_what_was_forecast_at_the_address_that_was_put_right(evenhand, service):
    study, options = evenhand.create_study("s"), IN_WORDS | {"n": 1}
    with standing_in() as wrong:
        wrong.faults = [402] * 6
        options["models"] = choose_source("openai:m", clip="practice", concurrency=1, url=wrong.url)
        forecast, job = study.forecast_reproduction(DIRECTIONS, **options), study.reproduce(DIRECTIONS, **options)
        with pytest.raises(BadInput, match="credit"):
            job.wait()
    study.setup.set_source(options["models"].with_options(url=service.url))
    assert "runs elsewhere" in rows(job.resume().wait(), "Table 1")["Direction"].lacks
    assert forecast.paid_to and forecast.images == len(service.drawn) == 12
    assert study.forecast_reproduction(DIRECTIONS, methods="quota").images == 0


def test_it_outlasts_renaming_and_export_and_a_row_goes_with_its_run(evenhand, tmp_path):
    found = evenhand.reproduce(DIRECTIONS, **IN_WORDS)
    study = evenhand.study(found.study)
    study.setup.group("gender", "female").rename("woman")
    study.export(tmp_path / "study.zip")
    copy = evenhand.study(evenhand.restore(tmp_path / "study.zip", "copy"))
    study.delete()
    assert copy.reproduction().exhibits == found.exhibits
    copy.run(2).delete()
    assert QUOTA not in rows(copy.reproduction(), "Table 1")


def test_the_command_prints_it_and_shows_it_again(command, tmp_path):
    options = "--models", "avatars", "--labeller", "pixels", "-n", 2
    assert "no paper named 'x'" in command("reproduce", "x", *options, status=2)
    printed = command("reproduce", DIRECTIONS, *options, "--method", "quota")
    assert "0.52" in printed and "say nothing about real models" in printed
    shown = command("reproduce", DIRECTIONS, *options, "--show", "--json", "--html", tmp_path / "page.html")
    assert shown["exhibits"][0]["rows"][-1]["name"] == QUOTA and QUOTA in (tmp_path / "page.html").read_text()


def test_the_dashboard_forecasts_it_and_opens_its_study(evenhand):
    study = evenhand.create_study("mine")
    study.setup.set_source("avatars")
    study.setup.set_labeller("pixels")
    user = Headless(evenhand, study)
    asking = user.do(call_of(user.see("papers").find("button", string="Reproduce Latent Directions")))
    assert "no access to its latents" in asking.dialog and "disabled" in asking.dialog
    start = call_of(BeautifulSoup(asking.dialog, "html.parser").form)
    user.do(start, paper=DIRECTIONS, n="2", **{"method quota": "on"})
    evenhand.work()
    assert not study.runs() and QUOTA in user.see("papers").select_one("table").text


@pytest.mark.slow
def test_precise_debias_pools_its_rounds(evenhand, tiny_adapter, monkeypatch, drawn):
    shrink(monkeypatch, rounds=1)
    monkeypatch.setattr("evenhand.core.methods.tuned.tuning._WARM_UP_STEPS", 2)
    options = AVATARS | {"adapter": tiny_adapter, "n": 24}
    assert evenhand.create_study("s").forecast_reproduction(DEBIAS, **options).images == 360
    found = evenhand.reproduce(DEBIAS, "s", **options)
    assert len({(spec.sent, spec.seed) for spec in drawn}) == len(drawn) == 360
    ours = rows(found, "Table 1")["PreciseDebias"].cells
    assert ours["Overall"].images == 240 and ours["dark"].value == 1
    assert ours["medium"].low < 0.65 < ours["medium"].high < 0.9  # the planted fault
    assert [list(row.cells) for row in found.exhibit("Figure 3a").rows] == [["Round 0", "Round 1"]] * 2
    assert all(all(cells) for _, cells in found.pictures()["Table 3"].rows)


@pytest.mark.slow
def test_latent_directions_pushes_every_image_along_its_own_directions(evenhand, monkeypatch):
    shrink(monkeypatch, undrawn=["gender", "habitat", "wedding", "house"], images_to_learn=10, search_images=3)
    found = evenhand.reproduce(DIRECTIONS, **PRACTICE, n=8, steps=4)
    ours = rows(found, "Table 1")
    changes = [cell.value for name in ("Direction", "Both") for cell in ours[name].cells.values()]
    assert found.complete and len(changes) == 4 and min(changes) >= 0.25
    used = [{str(row.steering["pushes"]) for row in evenhand.rows(found.study, run)} for run in (2, 4)]
    assert used[0] != used[1] and len(used[0]) == len(used[1]) == 1
    assert len(found.pictures()["Figure 4"].rows) == len(found.exhibit("Figure 4").rows) > 1
    assert [each.card.reserved for each in evenhand.library.directions()] == [True, True]
