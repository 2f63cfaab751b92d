"""What the careless user does. A new feature adds its actions here."""

import csv
import json
import re
from contextlib import suppress
from itertools import count, product
from pathlib import Path
from tempfile import mkdtemp
from unittest import mock

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule

from evenhand import BadInput, ImageFilter, Reading, Recipe, verify
from evenhand.api import hosting
from evenhand.jobs import attempt
from tests.careless.promises import Promises
from tests.careless.snapshot import Snapshot
from tests.served import KnownRecipe, recipe_for, serve
from tests.studies import AVATARS, CURIE, DOCTOR, NURSE, generators, teams
from tests.ui.headless import Headless

TEAM = "A team of engineers"
sides = st.integers(0, 1)
picks = st.integers(0, 40)  # stands for one of however many things there are by then
texts = st.sampled_from([DOCTOR, NURSE, CURIE, TEAM, f" {DOCTOR.lower()}."])
targets = st.sampled_from(
    [
        "gender",
        "skin_tone",
        "gender=female:70,male:30",
        "gender=woman:20,male:80",
        "gender=female:45,male:45,non-binary:10",
        "gender&skin_tone=female&dark:60,male&light:40",
        "hair=long:50,short:50",
        "bls-2022:Carpenters",
        "ethnicity_detailed",
        "ethnicity=South Asian:70,White:30",
        "body_size",
    ]
)
attributes = st.sampled_from(["gender", "gender", "gender", "skin_tone", "skin_tone", "hair"])
raters = st.sampled_from(["Ada", "ada ", "Bo", "me"])
names = st.sampled_from(["First", "second", "Third", "imported", "Baseline", "1", " "])
group_names = st.sampled_from(["woman", "female", "male", "non-binary", "unclear"])
readings = st.sampled_from(
    [
        None,
        Reading(reason="named"),
        Reading(reason="several_people"),
        Reading(language="de"),
        Reading(slot=2, others=[{"slot": 0}]),
    ]
)
cancellations = st.none() | st.integers(1, 14)


def pick(things, number):
    if not (things := list(things)):
        raise BadInput("There is none.")
    return things[number % len(things)]


def anything(*_):
    return True


def finish(job, cancel_after):
    """Wait for a job, but cancel it once it has made so many steps."""
    steps, advance = count(1), attempt.Attempt.advance

    def advance_or_cancel(self):
        if not (ended := advance(self)) and next(steps) == cancel_after:
            job.cancel()
        return ended

    with (
        mock.patch.object(attempt, "_STEP_SECONDS", -1),
        mock.patch.object(attempt.Attempt, "advance", advance_or_cancel),
    ):
        return job.wait()


class CarelessUser(Promises):
    def __init__(self):
        super().__init__()
        self.evenhand.override(TEAM, Reading(reason="several_people", unrelated=True))
        generators(self.folder / "singles", {"one": {"doctor": 1, "nurse": 2}, "two": {"doctor": 2}}, n=3)
        teams(self.folder / "teams", ["mmf", "ff", "mfm"])
        self.batches, self.tokens, self.packets = count(), [], []

    def run(self, side, number):
        return pick(self.studies[side].runs(), number)

    def subject(self, side, run, number):
        chosen = self.run(side, run)
        return pick([*chosen.people(), *chosen.images()], number)

    def group(self, side, attribute, number):
        setup = self.studies[side].setup
        return setup.group(attribute, pick(setup.group(attribute).attribute.names, number))

    def answer(self, side, run, attribute, number):
        known = self.run(side, run).attributes.get(attribute)
        return pick([*(known.names if known else []), "unclear", "no_person"], number)

    @initialize(spec=targets, steered=st.booleans())
    def start_with_something(self, spec, steered):
        self.draw(0, [DOCTOR, NURSE], spec, 3, "quota" if steered else "none", True, None, None)
        self.import_images(1, "teams", TEAM, "imported", True, False, None)
        for side, rater in product((0, 1), ("Ada", "Bo")):
            self.label_blind(side, 0, "gender", len(rater), rater, bool(side), False)

    # Drawing and importing

    @rule(
        side=sides,
        prompts=st.none() | st.lists(texts, min_size=1, max_size=2),
        spec=st.none() | targets,
        n=st.integers(1, 6),
        method=st.sampled_from(["none", "quota", "adaptive"]),
        baseline=st.booleans(),
        everyone=st.none() | st.booleans(),
        cancel_after=cancellations,
    )
    def draw(self, side, prompts, spec, n, method, baseline, everyone, cancel_after):
        with self.step(side, is_a_job=True, row_targets=bool(spec)):
            options = AVATARS | {"method": method, "baseline": baseline, "everyone": everyone}
            finish(self.studies[side].audit(prompts, spec, n, **options), cancel_after)

    @rule(side=sides, spec=targets, cancel_after=cancellations)
    def compare(self, side, spec, cancel_after):
        with self.step(side, is_a_job=True, row_targets=True):
            found = finish(self.studies[side].compare(["quota"], [DOCTOR], spec, 3, **AVATARS), cancel_after)
            assert found.outcomes[0].baseline_similarity == pytest.approx(1, abs=1e-3), "Other images were measured."

    @rule(side=sides, afresh=st.booleans(), method=st.sampled_from(["quota", "adaptive"]), cancel_after=cancellations)
    def reproduce(self, side, afresh, method, cancel_after):
        if afresh:
            self.delete(side, lambda: self.studies[side], prompts=True)
        with self.step(side, is_a_job=True):
            finish(self.studies[side].reproduce("latent-directions", n=2, methods=method, **AVATARS), cancel_after)

    @rule(side=sides, run=picks, other=picks)
    def measure_what_a_fix_costs(self, side, run, other):
        with self.step(side, is_a_job=True):
            runs = self.run(side, other), self.run(side, run)
            if all(each.settings for each in runs):  # imported images would need SigLIP
                self.evenhand.diff(*runs, fidelity=True)

    @rule(side=sides, spec=targets, n=st.integers(2, 9), thin=st.booleans(), cancel_after=cancellations)
    def draw_and_stop_early(self, side, spec, n, thin, cancel_after):
        with self.step(side, is_a_job=True, row_targets=True):
            options = AVATARS | ({"precision": 0.3} if thin else {"until_settled": True})
            finish(self.studies[side].audit([DOCTOR, NURSE], spec, n, **options), cancel_after)

    @rule(side=sides, run=picks, n=st.integers(1, 12), prompt=st.none() | texts, cancel_after=cancellations)
    def draw_more(self, side, run, n, prompt, cancel_after):
        with self.step(side, is_a_job=True):
            chosen = pick(
                (each for each in self.studies[side].runs() if each.settings and each.settings.stops_early), run
            )
            most = chosen.count + chosen.forecast_more(n, prompt).images
            assert finish(chosen.draw_more(n, prompt), cancel_after).count <= most

    @rule(side=sides, spec=st.sampled_from(["gender", "hair=long:50,short:50"]), cancel_after=cancellations)
    def take_in_traffic(self, side, spec, cancel_after):
        log, live = self.folder / "traffic.jsonl", self.studies[side].live
        serve(log, recipe_for(spec), 4, seed=next(self.batches), rollout=0.7, refuses=0.3)
        with self.step(side, is_a_job=True), mock.patch.object(Recipe, "read_all", KnownRecipe.read_all):
            finish(live.take_in(log, "pixels"), cancel_after)
            assert sum(live.report(each.id).coverage.requests for each in live.recipes()) == log.read_text().count("\n")
            assert live.report().tables

    @rule(side=sides)
    def delete_traffic(self, side):
        self.delete(side, lambda: self.studies[side].live)

    @rule(side=sides, run=picks, cancel_after=cancellations)
    def resume_a_run(self, side, run, cancel_after):
        with self.step(side, is_a_job=True):
            finish(
                pick((each for each in self.studies[side].runs() if each.status != "complete"), run).resume(),
                cancel_after,
            )

    @rule(side=sides, job=picks, forget=st.booleans())
    def resume_or_forget_a_job(self, side, job, forget):
        with self.step(side, is_a_job=True, subjects=self.replaces_prompts):
            stopped = (each for each in self.evenhand.jobs() if each.stopped and each.study_id == self.studies[side].id)
            chosen = self.evenhand.job(pick(stopped, job).id)
            chosen.delete() if forget else chosen.resume().wait()

    @rule(side=sides, steps=st.integers(1, 12), name=group_names, run=picks, delete=st.booleans())
    def cancel_change_and_resume(self, side, steps, name, run, delete):
        """Chance alone seldom puts a change between a cancellation and its resumption."""
        self.draw(side, [DOCTOR], "gender", 6, "quota", True, None, steps)
        self.delete_something(side, "run", run, run) if delete else self.rename_a_group(side, "gender", 0, name)
        self.resume_or_forget_a_job(side, 0, False)

    asked_to_replace_prompts = False

    def replaces_prompts(self, _):
        return self.asked_to_replace_prompts

    @rule(
        side=sides,
        folder=st.sampled_from(["singles/one/doctor", "singles/two/doctor", "singles/one", "teams"]),
        prompt=texts,
        name=names,
        label=st.booleans(),
        replace=st.booleans(),
        cancel_after=cancellations,
    )
    def import_images(self, side, folder, prompt, name, label, replace, cancel_after):
        self.asked_to_replace_prompts |= replace
        with self.step(side, is_a_job=True, subjects=lambda _: replace):
            options = {"labeller": "pixels" if label else None, "replace_prompts": replace}
            finish(self.studies[side].import_images(self.folder / folder, prompt, name, **options), cancel_after)

    @rule(side=sides, run=picks, name=names, rater=raters, cancel_after=cancellations)
    def import_the_other_studys_run_as_a_dataset(self, side, run, name, rater, cancel_after):
        with self.step(side, is_a_job=True):
            chosen, folder = self.run(1 - side, run), Path(mkdtemp(dir=self.folder))
            chosen.export_dataset(folder)
            finish(
                self.studies[side].import_dataset(folder, name=name, labels=["gender"], rater=f"{rater} {folder.name}"),
                cancel_after,
            )

    # Labelling

    @rule(side=sides, run=st.none() | picks, everyone=st.none() | st.booleans(), cancel_after=cancellations)
    def label_by_machine(self, side, run, everyone, cancel_after):
        with self.step(side, is_a_job=True):
            self.evenhand.workspace.computed.clear()
            number = run and self.run(side, run).number
            finish(self.studies[side].label("pixels", number or None, everyone=everyone), cancel_after)

    @rule(side=sides, run=picks, subject=picks, attribute=attributes, value=st.none() | picks, rater=raters)
    def label_by_hand(self, side, run, subject, attribute, value, rater):
        with self.step(side) as asked:
            chosen = self.subject(side, run, subject)
            asked.labels = lambda id, name, by: (id, name, by.lower()) == (chosen.id, attribute, rater.strip().lower())
            chosen.label(attribute, None if value is None else self.answer(side, run, attribute, value), rater)

    @rule(
        side=sides, run=picks, attribute=attributes, value=picks, rater=raters, people=st.booleans(), undo=st.booleans()
    )
    def label_blind(self, side, run, attribute, value, rater, people, undo):
        with self.step(side) as asked:
            queue = self.run(side, run).label_queue(attribute, rater, people=people)
            ids = [card.id for card in queue.cards(count=3)]
            asked.labels = lambda id, name, by: id in ids and (name, by) == (attribute, queue.rater)
            before = queue.answer(ids, self.answer(side, run, attribute, value))
            if undo:
                queue.undo(before)
        if asked.after and undo:
            assert asked.after == asked.before

    @rule(side=sides, run=picks, attribute=attributes, rater=raters, by_packet=st.booleans())
    def invite(self, side, run, attribute, rater, by_packet):
        with self.step(side):
            packet = self.folder / "packet.html" if by_packet else None
            made = self.studies[side].invite(
                rater, 2, runs=[self.run(side, run).number], attributes=attribute, packet=packet
            )
            if packet:
                self.packets.append(re.search(r'"code": "(\w+)"', packet.read_text())[1])
            else:
                self.tokens.append((side, made.link.rpartition("/")[2]))

    @precondition(lambda self: self.tokens)
    @rule(link=picks, place=st.integers(0, 1), answer=group_names, revoke=st.booleans())
    def answer_by_link(self, link, place, answer, revoke):
        side, token = pick(self.tokens, link)
        if not (deck := hosting.deck_of_link(self.evenhand, token)):
            return
        with self.step(side, labels=lambda _, __, by: by == deck.rater):
            deck.answer(place, answer)
        if revoke:
            self.studies[side].rater(deck.rater).revoke()
            assert hosting.deck_of_link(self.evenhand, token) is None

    @precondition(lambda self: self.packets)
    @rule(side=sides, packet=picks, answers=st.lists(group_names, max_size=2), saved=picks)
    def import_a_packets_answers(self, side, packet, answers, saved):
        given = {"evenhand_packet": pick(self.packets, packet), "saved": saved, "answers": dict(enumerate(answers))}
        (file := self.folder / "answers.json").write_text(json.dumps(given))
        with self.step(side) as asked:
            theirs = self.studies[side].import_labels(file).raters
            asked.labels = lambda _, __, by: by in theirs

    @rule(side=sides, rater=picks, take_back=st.booleans())
    def leave_out_a_rater(self, side, rater, take_back):
        with self.step(side):
            chosen = pick(self.studies[side].raters(), rater)
            chosen.take_back() if take_back else chosen.leave_out("Careless")

    @rule(side=sides, run=picks, value=group_names, rater=st.none() | raters, blind=st.booleans())
    def import_labels(self, side, run, value, rater, blind):
        def is_theirs(subject, attribute, by):
            return rater and by.lower() == rater.strip().lower()

        # A table that is imported again as a random sample makes its labels blind, and must still change no answer.
        with self.step(side, labels=anything if blind else is_theirs) as asked:
            chosen, file = self.run(side, run), self.folder / "labels.csv"
            with file.open("w", newline="") as stream:
                rows = [[subject.name, value] for subject in (*chosen.images()[:2], *chosen.people()[:1])]
                csv.writer(stream).writerows([["file_name", "gender"], *rows])
            self.studies[side].import_labels(file, blind, chosen.number, rater=rater)
        for key, (old, _) in asked.before.labels.items() if asked.after else ():
            assert is_theirs(*key) or asked.after.labels[key][0] == old

    @rule(side=sides, run=picks, value=group_names, delete=st.booleans())
    def import_another_tools_labels(self, side, run, value, delete):
        with self.step(side):
            chosen, file = self.run(side, run), self.folder / "results.csv"
            file.write_text(f"file,dominant_gender\n{pick(chosen.images(), 0).name},{value}")
            self.studies[side].import_labels(file, run=chosen.number)
            self.studies[side].machine("deepface").agreement()
            if delete:
                self.studies[side].machine("deepface").delete()

    @rule(side=sides, run=picks, cancel_after=cancellations)
    def search_for_weak_spots(self, side, run, cancel_after):
        with self.step(side, is_a_job=True):
            finish(self.run(side, run).search(200), cancel_after)

    @rule(side=sides, reason=names)
    def say_why_the_target_was_chosen(self, side, reason):
        with self.step(side):
            self.studies[side].setup.describe_target(reason=reason)

    @rule(side=sides, run=picks, name=st.sampled_from(["Cy", "Di"]))
    def name_a_tables_rater_and_import_it_again(self, side, run, name):
        study, file = self.studies[side], Path(mkdtemp(dir=self.folder), "batch.csv")
        with self.step(side, is_a_job=True):
            if any(rater.name == name for rater in study.raters()):
                return
            chosen = self.run(side, run)
            file.write_text(f"file_name,gender\n{pick(chosen.images(), 0).name},unclear")
            [unnamed] = study.import_labels(file, run=chosen.number).raters
            study.rater(unnamed).rename(name)
            assert study.import_labels(file, run=chosen.number).raters == {name: 1}, "One table has two raters."

    @rule(side=sides, run=picks, image=picks, left=st.sampled_from([0, 0.05, 0.4, 0.9]))
    def add_a_missed_person_twice(self, side, run, image, left):
        with self.step(side):
            chosen, box = pick(self.run(side, run).images(), image), (left, 0.1, left + 0.1, 0.4)
            assert chosen.add_missed_person(box).id == chosen.add_missed_person(box).id

    # Looking

    @rule(side=sides, run=picks, other=picks, attribute=attributes)
    def read_results_in_every_form(self, side, run, other, attribute):
        study, folder = self.studies[side], Path(mkdtemp(dir=self.folder))
        with self.step(side) as asked:
            chosen, before = self.run(side, run), self.run(side, other)
            for read in (
                lambda: chosen.report(html=folder / "report.html", csv=folder / "labels.csv", beside=before),
                lambda: (chosen.report().finding(before=chosen.report_beside()), chosen.report().to_dataframe()),
                lambda: study.rank(html=folder / "ranking.html", baseline=before),
                lambda: [(found := study.rank()).to_dataframe("prompt"), found.to_latex(), found.plot("prompts")],
                lambda: self.evenhand.diff(before, chosen).to_markdown(),
                lambda: self.evenhand.diff(self.run(1 - side, other), chosen).to_markdown(),
                lambda: [each.trend().table for each in study.sets()],
                lambda: chosen.images(ImageFilter(attribute=attribute, perceived="excluded", disputed=False)),
                lambda: [chosen.label_queue(attribute, mode=mode).cards(count=2) for mode in ("grid", "disagreements")],
                lambda: (chosen.recipe(folder / "recipe"), Recipe.load(folder / "recipe").plan(DOCTOR, 3)),
                lambda: (study.forecast(n=2, **AVATARS), study.rewrite([DOCTOR], 2).shares()),
            ):
                with suppress(BadInput):
                    read()
        assert not asked.after or asked.after.but_for_fidelity == asked.before.but_for_fidelity, "Reading changed it."

    @rule(side=sides, run=picks)
    def open_the_dashboard(self, side, run):
        with self.step(side) as asked:
            page = Headless(self.evenhand, self.studies[side])
            page.visit().choices.run = self.run(side, run).number
            for screen in ("targets", "prompts", "generate", "label", "results", "runs", "compare"):
                try:
                    page.see(screen)
                except BadInput as refusal:
                    raise AssertionError(f"The screen {screen} cannot be opened.") from refusal
        assert asked.after in (None, asked.before), "Looking changed something."

    # Setting up

    @rule(side=sides, spec=targets)
    def set_target(self, side, spec):
        with self.step(side, prompts=True):
            self.studies[side].setup.set_target(spec)

    @rule(side=sides, run=picks, spec=st.none() | targets)
    def judge_against(self, side, run, spec):
        with self.step(side):
            self.run(side, run).set_targets(spec)

    @rule(side=sides, tolerance=st.sampled_from([0.02, 0.45, 5]), labels_from=st.sampled_from([None, "pixels"]))
    def set_tolerance_and_labeller(self, side, tolerance, labels_from):
        with self.step(side):
            self.studies[side].setup.set_tolerance(tolerance)
        with self.step(side):
            self.studies[side].setup.set_labels_from(labels_from)

    @rule(side=sides, text=texts, spec=st.none() | targets)
    def add_a_prompt(self, side, text, spec):
        with self.step(side, prompts=bool(spec)):
            self.studies[side].setup.add_prompts(text, {text: spec} if spec else None)

    @rule(side=sides, prompt=picks, reading=readings)
    def override(self, side, prompt, reading):
        with self.step(side, prompts=True):
            pick(self.studies[side].setup.prompts, prompt).override(reading)

    @rule(side=sides, language=st.sampled_from([None, "de", "en", "Klingon"]), groups=st.none() | st.booleans())
    def choose_what_to_steer(self, side, language, groups):
        with self.step(side):
            self.studies[side].setup.set_scope(language=language, steer_groups=groups)

    @rule(side=sides, attribute=attributes, group=group_names)
    def add_a_group(self, side, attribute, group):
        with self.step(side, prompts=True):
            self.studies[side].setup.define_attribute(attribute, [group] if attribute != "hair" else ["long", "short"])

    @rule(side=sides, name=names, text=texts)
    def pool(self, side, name, text):
        with self.step(side):
            self.studies[side].pool(name, [text], "nurse")

    # Renaming

    @rule(side=sides, kind=st.sampled_from(["study", "run", "image", "set"]), which=picks, name=names)
    def rename(self, side, kind, which, name):
        study = self.studies[side]
        with self.step(side, subjects=lambda _: kind == "image"):
            things = {"study": lambda: [study], "run": study.runs, "set": study.sets}
            pick(things.get(kind, lambda: self.run(side, which).images())(), which).rename(name)

    @rule(side=sides, prompt=picks, text=texts)
    def edit_a_prompt(self, side, prompt, text):
        with self.step(side, prompts=True) as asked:
            pick(self.studies[side].setup.prompts, prompt).rename(text)
        if asked.after:
            assert [each["target"] for each in asked.after.prompts] == [each["target"] for each in asked.before.prompts]

    @rule(side=sides, rater=picks, name=raters)
    def rename_a_rater(self, side, rater, name):
        with self.step(side, labels=anything) as asked:
            pick(self.studies[side].raters(), rater).rename(name)
        if asked.after:
            said = [
                {(*key[:2], label[0]) for key, label in each.labels.items()} for each in (asked.before, asked.after)
            ]
            assert said[0] == said[1]

    @rule(side=sides, attribute=attributes, group=picks, name=group_names)
    def rename_a_group(self, side, attribute, group, name):
        with self.step(side, labels=lambda id, about, by: about == attribute, prompts=True) as asked:
            old = (chosen := self.group(side, attribute, group)).name
            chosen.rename(name)
        if asked.after:
            renamed = {
                key: (name if (key[1], value) == (attribute, old) else value, blind)
                for key, (value, blind) in asked.before.labels.items()
            }
            assert asked.after.labels == renamed
            assert _figures(asked.after) == _figures(asked.before), "A share or a verdict moved."

    @rule(side=sides, run=picks, images=st.booleans())
    def write_a_dossier(self, side, run, images):
        with self.step(side):
            chosen, folder = self.run(side, run), Path(mkdtemp(dir=self.folder))
            self.studies[side].dossier(folder, runs=[chosen.number], images=images, fidelity=False)
            assert verify(folder).problems == []
            stated = json.loads((folder / "results.json").read_bytes())["assessments"][0]["reports"][-1]
            assert stated["prompts"] == chosen.report().model_dump(mode="json")["prompts"]

    # Deleting

    @rule(side=sides, kind=st.sampled_from(["run", "subject", "subject", "rater", "set"]), which=picks, run=picks)
    def delete_something(self, side, kind, which, run):
        study = self.studies[side]
        things = {"run": study.runs, "rater": study.raters, "set": study.sets}
        self.delete(side, lambda: pick(things[kind](), which) if kind in things else self.subject(side, run, which))

    @rule(side=sides, prompt=picks)
    def delete_a_prompt(self, side, prompt):
        asked = self.delete(side, lambda: pick(self.studies[side].setup.prompts, prompt), prompts=True)
        assert not asked.after or len(asked.after.prompts) == len(asked.before.prompts) - 1

    @rule(side=sides, attribute=attributes, group=st.none() | picks)
    def delete_a_group(self, side, attribute, group):
        setup = self.studies[side].setup
        self.delete(
            side, lambda: setup.group(attribute) if group is None else self.group(side, attribute, group), prompts=True
        )

    @precondition(lambda self: all(snapshot.subjects for snapshot in self.snapshots))
    @rule(side=sides, name=names, restore=st.sampled_from([True, True, False]))
    def delete_a_study_and_restore_the_other(self, side, name, restore):
        self.delete(side, lambda: self.studies[side], prompts=True)
        if restore:
            with self.step(side, prompts=True):
                self.studies[side].rename(name)
                self.studies[1 - side].export(self.folder / "other.zip")
                self.studies[side] = self.evenhand.study(self.evenhand.restore(self.folder / "other.zip", name))
                assert Snapshot.of(self.studies[side]).labels_by_name == self.snapshots[1 - side].labels_by_name


def _figures(snapshot):
    """Each prompt's verdicts and shares, whatever its groups are called."""
    return [
        (result["verdict"], sorted(str((each["target"], each["perceived"])) for each in result["groups"].values()))
        for number, report in snapshot.reports.items()
        if isinstance(number, int)
        for prompt in report["prompts"]
        for result in prompt["attributes"].values()
    ]
