"""Results as self-contained pages, which have no script and print well."""

from collections.abc import Sequence

from evenhand.analysis.results import RunResult
from evenhand.core.targets.target import Targets
from evenhand.render import method, tables
from evenhand.render.findings import finding_of
from evenhand.render.image_grid import ImageGrid, Pictures
from evenhand.render.markup import templates
from evenhand.render.pictures import Picture
from evenhand.render.stereotypes import Difference, Stereotypes

MOST_PICTURED = 24  # prompts or stereotypes on one page


def report_page(
    report: RunResult,
    before: RunResult | None,
    targets: Targets,
    grids: Sequence[ImageGrid],
    stereotypes: Sequence[Difference],
    pictures: Pictures,
) -> str:
    """The page of a `Report`, beside the run `before` it if there is one."""
    first = finding_of(report, before)
    others = [finding_of(report, before, name) for name in report.attributes if name != first.attribute]
    return templates.get_template("report.html").render(
        title=report.study,
        report=report,
        before=before,
        findings=[first, *others],
        tables=[tables.shares_table(report), *tables.share_details(report), *tables.model_behaviour(report)],
        grids=grids,
        stereotypes=_with_examples(stereotypes, pictures),
        targets=method.targets_table(targets, [prompt.prompt for prompt in report.prompts]),
        target_notes=method.target_notes(targets),
        setup=method.setup_table(report, title="Model and settings"),
        labels=tables.label_quality(report),
        exclusions=method.exclusions_table([report]),
    )


def stereotypes_page(found: Stereotypes, pictures: Pictures) -> str:
    cards = _with_examples([*found.differences, *found.steering][:MOST_PICTURED], pictures)
    title = f"{found.study}, run {found.run}"
    return templates.get_template("stereotypes_report.html").render(title=title, found=found, cards=cards)


def notebook_page(report: RunResult) -> str:
    """The finding and its chart for each attribute of a `Report`, with the styles that they need."""
    findings = [finding_of(report, None, name) for name in report.attributes]
    return templates.get_template("notebook.html").render(report=report, findings=findings)


def _with_examples(
    found: Sequence[Difference], pictures: Pictures
) -> list[tuple[Difference, dict[str, list[Picture]]]]:
    return [(each, {side: pictures(ids) for side, ids in each.examples.items()}) for each in found]
