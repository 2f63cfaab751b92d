"""All that can be seen of a study at one moment."""

from dataclasses import dataclass, replace

from evenhand import BadInput


@dataclass
class Snapshot:
    """`subjects` and `labels` are by ids, which differ in a restored study. The rest is by names and numbers."""

    name: str
    setup: dict
    prompts: list
    subjects: dict  # id -> run, name, prompt, box
    labels: dict  # (subject, attribute, rater) -> value, blind
    reports: dict

    @classmethod
    def of(cls, study):
        workspace = study._workspace
        setup, runs = workspace.studies.get(study.id).setup, workspace.runs.of_study(study.id)
        return cls(
            study.name,
            setup.model_dump(mode="json", exclude={"prompts"}),
            [prompt.model_dump(mode="json", exclude={"id"}) for prompt in setup.prompts],
            {
                subject.id: (run.number, subject.name, subject.image.prompt, subject.box)
                for run in runs
                for people in (False, True)
                for subject in workspace.subjects.of_run(run.id, people)
            },
            {label[:3]: label[3:] for label in workspace.labels.human_of_study(study.id, left_out=True)},
            reports_of(study),
        )

    @property
    def images(self):
        return {id for id, (_, _, _, box) in self.subjects.items() if box is None}

    @property
    def but_for_fidelity(self):
        """With only the gaps of its comparisons, since making a recipe measures what a fix costs."""
        gaps = {
            name: {run["name"]: run["gap"] for run in found["runs"]}
            for name in ("ranking", "comparison")
            if isinstance(found := self.reports[name], dict)
        }
        return replace(self, reports=self.reports | gaps)

    @property
    def labels_by_name(self):
        return sorted((*self.subjects[id][:2], *key, *label) for (id, *key), label in self.labels.items())


def reports_of(study):
    """Each run's report, and the study's ranking, comparison and reproduction."""
    found = {run.number: run.report().model_dump(mode="json") for run in study.runs()}
    for name, find in (("ranking", study.rank), ("comparison", study.comparison), ("paper", study.reproduction)):
        try:
            found[name] = (result := find()) and result.model_dump(mode="json")
        except BadInput as refusal:
            found[name] = str(refusal)
    return found
