"""Machine labellers against each other, as a table."""

from collections.abc import Sequence

from evenhand.analysis.machine_agreement import MachineAgreement
from evenhand.render.wording import Table, percent, spaced


def agreement_table(pairs: Sequence[MachineAgreement]) -> Table:
    rows = [
        [
            spaced(pair.attribute),
            " and ".join(pair.labellers),
            f"{pair.images:,}",
            percent(pair.agreed / pair.images),
            _commonest_difference(pair),
        ]
        for pair in pairs
    ]
    header = ["Attribute", "Labellers", "Images", "Agree", "Commonest difference"]
    return Table("Machines against each other", header, rows, "Only a blind sample can say which of two is right.")


def _commonest_difference(pair: MachineAgreement) -> str:
    differences = {answers: count for answers, count in pair.counts.items() if answers[0] != answers[1]}
    if not differences:
        return ""
    one, other = max(differences, key=differences.__getitem__)
    return f"{one} against {other} ({differences[one, other]:,})"
