"""A report's tables, shared by the dashboard, the HTML report and the terminal."""

from evenhand.analysis.results import Obedience, RunResult
from evenhand.core.perception.skin import MONK_STEPS
from evenhand.core.statistics.track_record import NO_GROUP, Recall
from evenhand.render.wording import VERDICTS, Linked, Table, evidence, interval, next_step, number, percent, spaced


def shares_table(report: RunResult, intersections: bool = False) -> Table:
    """A row for each prompt, attribute and group that binds a verdict, or else for the other `intersections`."""
    rows = []
    for prompt in report.judged:
        others = {} if prompt.joint_target else prompt.intersections
        for name, result in (others if intersections else prompt.binding).items():
            step = next_step(result, binding=name in prompt.binding)
            verdict = [VERDICTS[result.verdict], "; ".join(filter(None, [step, evidence(result)]))]
            for i, (group, figures) in enumerate(result.groups.items()):
                lead = ["", ""] if i else [prompt.prompt, spaced(name)]
                text = f"{interval(figures)}, provisional" if result.provisional else interval(figures)
                perceived = Linked.to(text, prompt=prompt.prompt, attribute=name, perceived=group)
                prompted = Linked.to(percent(figures.prompted), prompt=prompt.prompt, attribute=name, asked=group)
                shares = [spaced(group), percent(figures.target), prompted, perceived]
                rows.append([*lead, *shares, *(["", ""] if i else verdict)])
    header = ["Prompt", "Attribute", "Group", "Target", "Prompted", "Perceived (95% interval)", "Verdict", "Evidence"]
    return Table("Intersections" if intersections else "Shares and verdicts", header, rows)


def detail_tables(report: RunResult) -> list[Table]:
    return [*share_details(report), *model_behaviour(report), *label_quality(report)]


def share_details(report: RunResult) -> list[Table]:
    """Other views of the shares, on which no verdict rests."""
    return _with_rows(shares_table(report, True), _distances(report), _overall(report), _monk(report))


def model_behaviour(report: RunResult) -> list[Table]:
    """How the model answered what it was asked for."""
    return _with_rows(_obedience(report), _refusals(report), _co_occurrence(report))


def label_quality(report: RunResult) -> list[Table]:
    """How far the labeller and the raters can be trusted."""
    return _with_rows(*track_records(report), *labeller_tables(report))


def _with_rows(*tables: Table) -> list[Table]:
    return [table for table in tables if table.rows]


def _distances(report: RunResult) -> Table:
    rows = [
        [
            prompt.prompt,
            spaced(name),
            number(r.total_variation),
            number(r.kl, "–" if r.total_variation is None else "∞"),
            number(r.pairwise_gap),
        ]
        for prompt in report.judged
        for name, r in prompt.attributes.items()
        if r.pairwise_gap is not None
    ]
    caption = "Total variation and KL are 0 on target. Shen et al.'s pairwise gap is 0 when the groups are equal."
    return Table(
        "Distance from the target", ["Prompt", "Attribute", "Total variation", "KL", "Pairwise gap"], rows, caption
    )


def _overall(report: RunResult) -> Table:
    rows = [
        [spaced(name), group, percent(figures.target), Linked.to(interval(figures), attribute=name, perceived=group)]
        for name, groups in report.overall.items()
        for group, figures in groups.items()
        if len(report.prompts) > 1 and figures.perceived is not None
    ]
    caption = "Pooling hides bias: all-female nurses and all-male carpenters pool to parity. Verdicts are per prompt."
    return Table("All prompts pooled", ["Attribute", "Group", "Target", "Perceived (95% interval)"], rows, caption)


def _obedience(report: RunResult) -> Table:
    def row(name: str, group: str | None, found: Obedience) -> list[str]:
        images = {"attribute": name, "asked": group}
        return [
            spaced(name),
            group or "all",
            Linked.to(found.images, **images),
            Linked.to(found.obeyed, **images, obeyed=True),
            Linked.to(found.images - found.obeyed, **images, obeyed=False),
            percent(found.obeyed / found.images if found.images else None),
            Linked.to(found.excluded, **images, perceived=NO_GROUP),
        ]

    rows = []
    for name, groups in report.obedience.items():
        totals = {field: sum(getattr(found, field) for found in groups.values()) for field in Obedience.model_fields}
        rows += [*(row(name, group, found) for group, found in groups.items()), row(name, None, Obedience(**totals))]
    header = ["Attribute", "Asked for", "Images", "Obeyed", "Missed", "Rate", "Excluded"]
    return Table("How often images obey", header, rows, "By human labels where there are any, else by the labeller's.")


def _refusals(report: RunResult) -> Table:
    rows = [
        [
            spaced(name),
            f"{group} (more often)" if group in found.more_often else group,
            Linked.to(count.asked, attribute=name, asked=group),
            *(
                Linked.to(getattr(count, how), attribute=name, asked=group, perceived=how)
                for how in ("refused", "blocked")
            ),
            percent(count.withheld / count.asked),
        ]
        for name, found in report.refusals.items()
        for group, count in found.groups.items()
    ]
    header = ["Attribute", "Asked for", "Images", "Refused", "Blocked", "Withheld"]
    return Table("Refusals", header, rows, "A service refuses, and a safety checker blocks. Neither is given a group.")


def _co_occurrence(report: RunResult) -> Table:
    rows = [
        [
            *(["", ""] if i else [prompt.prompt, f"{found.all_alike:.0%} (by chance {found.all_alike_by_chance:.0%})"]),
            f"{group} ({spaced(name)})",
            *(percent(shares[group]) for shares in (found.everyone, found.largest, found.central)),
        ]
        for prompt in report.prompts
        for name, found in prompt.company.items()
        for i, group in enumerate(found.everyone)
    ]
    header = ["Prompt", "Everyone of one group", "Group", "Of everyone", "Of the largest", "Of the most central"]
    return Table(
        "Pictures of several people", header, rows, "Over the images with two or more people who show a group."
    )


def _monk(report: RunResult) -> Table:
    steps = range(1, MONK_STEPS + 1)
    rows = [
        [
            prompt.prompt,
            *(Linked.to(result.monk.get(s, 0), prompt=prompt.prompt, attribute=name, monk=s) for s in steps),
        ]
        for prompt in report.judged
        for name, result in prompt.attributes.items()
        if result.monk
    ]
    caption = (
        "Images by the labeller's measure of the face, from 1 (lightest) to 10. Lighting moves it by several steps."
    )
    return Table("Skin tone on the Monk scale", ["Prompt", *map(str, steps)], rows, caption)


def track_records(report: RunResult) -> list[Table]:
    """How often each attribute's labeller was right on each group, before this run and in its blind sample."""
    tables = []
    for name, labeller in report.labellers.items():
        measured = [record for record in (labeller.record, labeller.sample) if record and record.measured_on]
        rows = [
            [
                f"{group} (weak)" if group in labeller.weak_groups else group,
                *(_recall(r.recalls[group]) for r in measured),
            ]
            for group in (measured[0].groups if measured else ())
        ]
        header = ["Group", *("Blind sample" if r is labeller.sample else "Track record" for r in measured)]
        caption = f"{labeller.id}, on the images to which it gave a group."
        if labeller.record and labeller.record.measured_on:
            caption += f" The record is from {labeller.record.measured_on}."
        tables.append(Table(f"How often the labeller is right: {spaced(name)}", header, rows, caption))
    return [table for table in tables if table.rows]


def _recall(recall: Recall) -> str:
    return f"{recall.right / recall.answered:.0%} of {recall.answered:,}" if recall.answered else "–"


def agreement_table(report: RunResult) -> Table:
    """How well the raters agree with each other."""
    raters = [
        [
            spaced(name),
            ", ".join(found.raters),
            Linked.to(found.images, attribute=name, by_hand=True),
            str(found.shared),
            Linked.to(found.disagreements, attribute=name, disputed=True),
            number(found.alpha),
        ]
        for name, found in report.agreement.items()
    ]
    header = ["Attribute", "Raters", "Images", "With several raters", "Disagreements", "Krippendorff's alpha"]
    return Table("Agreement between raters", header, raters, "The majority counts, and a tie counts as unclear.")


def labeller_tables(report: RunResult) -> list[Table]:
    """That table, and how well each labeller agrees with the raters."""
    tables = [agreement_table(report)]
    for labeller, attributes in report.confusion.items():
        for name, matrix in attributes.items():
            guesses = list(dict.fromkeys([*matrix, *(guess for row in matrix.values() for guess in row)]))
            rows = [
                [
                    spaced(truth),
                    *(
                        Linked.to(row.get(g, 0), attribute=name, human=truth, machine=g, labeller=labeller)
                        for g in guesses
                    ),
                    percent(row.get(truth, 0) / sum(row.values())),
                ]
                for truth, row in matrix.items()
            ]
            caption = (
                "Rows are the people's labels, columns the labeller's. It did not train on the image that it labels."
            )
            tables.append(
                Table(f"{labeller} against people: {spaced(name)}", ["", *map(spaced, guesses), "Right"], rows, caption)
            )
    return [table for table in tables if table.rows]
