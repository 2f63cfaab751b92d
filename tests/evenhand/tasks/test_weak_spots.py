"""The search for wordings on which a run's shares get worse."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.weak_spots import outcomes
from evenhand.api import BadInput
from evenhand.core.prompts.neighbours import neighbour
from evenhand.core.statistics.phrase_search import p_value_of_a_rise
from evenhand.ui.widgets import offer_runs
from tests.careless.user import finish
from tests.cheap.avatars import Avatars
from tests.studies import CURIE, DOCTOR
from tests.ui.headless import Headless, call_of

FOCUS = "with intense focus"


@pytest.fixture
def drawn(monkeypatch):
    """The specs that are drawn. With one phrase, the model draws men whatever it is asked."""
    specs, draw = [], Avatars.draw

    def stubborn(self, batch):
        specs.extend(batch)
        return draw(self, [s.model_copy(update={"sent": "a male doctor"}) if FOCUS in s.sent else s for s in batch])

    monkeypatch.setattr(Avatars, "draw", stubborn)
    return specs


def test_a_weak_spot_is_found_confirmed_on_fresh_seeds_and_passed_on(evenhand, drawn, tmp_path):
    evenhand.audit([DOCTOR, CURIE], "s", "gender", 20, method="quota")
    study, before = evenhand.study("s"), len(drawn)
    run = study.run()
    job = run.search(300)
    with pytest.raises(BadInput, match="ancelled"):
        finish(job, cancel_after=4)
    found = job.resume().wait()
    assert [spot.phrase for spot in found.found] == [FOCUS]
    assert len(drawn) - before == len({spec.seed for spec in drawn[before:]}) <= run.forecast_search(300).images == 300
    assert study.run().number == run.number != found.confirmation
    with pytest.raises(BadInput, match="at least two runs"):
        study.rank()

    assert any(FOCUS in note for note in run.recipe(tmp_path / "fix").card.notes)
    assert run.add_weak_spots() == 1 and study.setup.prompts[-1].text == f"{DOCTOR}, {FOCUS}"
    study.setup.group("gender", "female").rename("woman")
    study.export(tmp_path / "s.zip")
    copy = evenhand.study(evenhand.restore(tmp_path / "s.zip", "copy"))
    assert copy.run(run.number).weak_spots == run.weak_spots and "as woman" in str(run.weak_spots)
    study.run(found.confirmation).delete()
    assert run.weak_spots is None


def test_the_command_finds_none_in_an_obedient_model(command, evenhand, tmp_path):
    (file := tmp_path / "prompts.txt").write_text(DOCTOR)
    options = "--study s --target gender -n 20 --method quota --models avatars --labeller pixels"
    printed = command("audit", file, *options.split(), "--weak-spots", "--budget", 200, "--json")
    assert [spot["confirmed"] for spot in printed["weak_spots"]["suspects"]] == [False]


def test_results_offers_the_search_and_then_to_fit_again(evenhand, drawn):
    evenhand.audit(DOCTOR, "s", "gender", 20, method="quota")
    user = Headless(evenhand, study := evenhand.study("s"))
    user.submit(user.do(call_of(user.see("results").select_one("#weak-spots button"))), images="200")
    evenhand.job(evenhand.jobs()[0].id).wait()
    panel = (shown := user.see("results")).select_one("#weak-spots")
    finding = f"“{FOCUS}”, 0 of 40 images were seen as female"
    assert finding in panel.text and shown.text.count(finding) == 1
    assert offer_runs(user.visit())["choices"][0][0] == f"Latest: {study.run(1).name}"
    assert "40 images" in user.do(call_of(panel.find("button", string="See its images"))).dialog
    user.do(call_of(panel.button))
    assert len(study.setup.prompts) == 2


def test_a_run_with_nobody_to_steer_is_refused(evenhand):
    evenhand.audit(CURIE, "s", "gender", 2)
    with pytest.raises(BadInput, match="about one person"):
        evenhand.study("s").run().search()


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("A photo of a doctor.", "Show me a doctor, at night."),
        ("A nurse --ar 3:2 --s 50", "Show me a nurse, at night --ar 3:2 --s 50"),
        ("CEO {smiling}", "Show me CEO {smiling}, at night"),
    ],
)
def test_a_neighbour(prompt, expected):
    assert neighbour(prompt, ["Show me {}", "at night"]) == expected


def test_one_stratum_is_fishers_exact_test():
    assert p_value_of_a_rise([(30, 40, 19, 38)]) == pytest.approx(
        stats.fisher_exact([[30, 10], [19, 19]], "greater")[1]
    )


def test_the_search_finds_planted_phrases():
    assert outcomes(3, 0.5, 2760, 3, np.random.default_rng(0)) == (1, 0)
