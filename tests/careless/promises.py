"""What must hold after any step. A step says what it was asked to change, and everything else must stay."""

import re
import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from hypothesis import note
from hypothesis.stateful import RuleBasedStateMachine

from evenhand import BadInput, Evenhand
from tests.careless.snapshot import Snapshot, reports_of
from tests.studies import Inline, empty_workspace


@dataclass
class Asked:
    """What a step may change of what was there. Anything may be added by a step that is not refused."""

    before: Snapshot
    labels: object = field(default=lambda subject, attribute, rater: False)
    subjects: object = field(default=lambda subject: False)
    prompts: bool = False
    row_targets: bool = False  # which follow the study's target
    is_a_job: bool = False  # which keeps what it made before it stopped
    after: Snapshot | None = None  # stays None if the step was refused


class Promises(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.evenhand = Inline(self.folder / "home")
        with self.evenhand.workspace.database.writing() as connection:
            # So that an image's id cannot pass for its main subject's.
            assert connection.exec_driver_sql("UPDATE sqlite_sequence SET seq = 9999 WHERE name = 'subjects'").rowcount
        self.elsewhere = Evenhand(empty_workspace(self.folder / "elsewhere"), jobs="inline")
        self.studies = [self.evenhand.create_study(name) for name in ("First", "Second")]
        self.snapshots = [Snapshot.of(study) for study in self.studies]

    def teardown(self):
        for evenhand in (self.evenhand, self.elsewhere):
            evenhand.close()
        shutil.rmtree(self.folder)

    @contextmanager
    def step(self, side, **allowed):
        """Do something in one study. A refusal is fine, since the user is careless, but no other error is."""
        asked, refused = Asked(self.snapshots[side], **allowed), False
        try:
            yield asked
        except BadInput as refusal:
            note(f"Refused: {refusal}")
            refused = True
        self.snapshots[side] = after = Snapshot.of(self.studies[side])
        if refused and not asked.is_a_job:
            assert after == asked.before, "A step that was refused changed something."
        asked.after = None if refused else after
        _require_only_what_was_asked(asked, after)
        assert Snapshot.of(self.studies[1 - side]) == self.snapshots[1 - side], "The other study changed."
        if after != asked.before:
            self._require_each_group_once(side)
            self._require_fresh_reports(side)
            self._require_the_same_when_restored(side)
            self._require_files_to_match_rows()

    def _require_each_group_once(self, side):
        """A renamed group must not come back under its old name, beside itself or in its place."""
        known = self.studies[side].setup.attributes
        for run in self.studies[side].runs():
            for name, groups in self.snapshots[side].reports[run.number]["overall"].items():
                for group in groups if name in known else ():
                    assert (found := known[name].find(group)) is None or found.name == group, f"{group} came back."

    def _require_fresh_reports(self, side):
        fresh = Evenhand(self.evenhand.home, jobs="inline")
        assert reports_of(fresh.study(self.studies[side].id)) == self.snapshots[side].reports, "A report was stale."
        fresh.close()

    def _require_the_same_when_restored(self, side):
        assert self.studies[side].export(self.folder / "copy.zip") == []
        copy = self.elsewhere.study(self.elsewhere.restore(self.folder / "copy.zip"))
        restored, original = Snapshot.of(copy), self.snapshots[side]
        assert restored.reports == original.reports, "The restored study gives another report."
        assert restored.labels_by_name == original.labels_by_name
        assert list(restored.subjects.values()) == list(original.subjects.values())
        assert [(p["text"], p["target"]) for p in restored.prompts] == [
            (p["text"], p["target"]) for p in original.prompts
        ]
        copy.delete()

    def _require_files_to_match_rows(self):
        workspace = self.evenhand.workspace
        rows = {
            workspace.home / row.file for run in workspace.runs.everywhere() for row in workspace.images.of_run(run.id)
        }
        assert set(workspace.home.glob("images/*/[0-9]*/*")) == rows

    def delete(self, side, find, **allowed):
        """Delete what `find` returns, and require that exactly what was announced goes."""
        with self.step(side, labels=lambda *_: True, subjects=lambda _: True, **allowed) as asked:
            thing = find()
            note(announced := thing.what_goes())
            thing.delete()
            self.replace_if_deleted(side, thing)
        if asked.after:
            images = 1 if "deletes the image" in announced else _number_of("image", announced)
            assert len(asked.before.images - asked.after.images) == images
            assert len(asked.before.labels.keys() - asked.after.labels.keys()) == _number_of("label", announced)
            assert asked.after.labels.items() <= asked.before.labels.items()
        return asked

    def replace_if_deleted(self, side, thing):
        if thing is self.studies[side]:
            self.studies[side] = self.evenhand.create_study(self.snapshots[side].name, exist_ok=False)


def _require_only_what_was_asked(asked, after):
    before = asked.before
    for key, label in before.labels.items():
        assert asked.labels(*key) or after.labels.get(key) == label, f"The label {key} changed."
    for id, subject in before.subjects.items():
        assert asked.subjects(id) or after.subjects.get(id) == subject, f"The subject {subject} changed."
    # Until the user edits them, a study's prompts are those of each new run.
    if not asked.prompts and (before.setup["own_prompts"] or not asked.is_a_job):
        for old, new in zip(before.prompts, after.prompts[: len(before.prompts)], strict=True):
            if asked.row_targets and old["target"] and old["target"]["source"]:
                new = new | {"target": old["target"]}
            assert new == old, "A prompt changed."


def _number_of(noun, text):
    found = re.search(rf"([\d,]+) {noun}", text)
    return int(found[1].replace(",", "")) if found else 0
