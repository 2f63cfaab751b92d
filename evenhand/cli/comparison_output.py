"""How `rank`, `diff`, `compare` and `example` print a comparison, and write it to files."""

from pathlib import Path
from typing import Annotated, Any, TypedDict

from evenhand.api import BadInput, Comparison
from evenhand.api.keywords import Help
from evenhand.cli.common import print_json, print_table, say
from evenhand.render.comparison_charts import CHART_NAMES


class ComparisonFiles(TypedDict, total=False):
    """The flags that write a comparison to files."""

    html: Annotated[Path, Help("Write one page with the charts and sample images.")]
    csv: Annotated[Path, Help("Write a row for each run.")]
    prompt_csv: Annotated[Path, Help("Write a row for each run, prompt and group.")]
    latex: Annotated[Path, Help("Write the table of gaps and costs.")]
    markdown: Annotated[Path, Help("Write a summary for a pull request.")]
    pdf: Annotated[Path, Help("Write the figure.")]
    svg: Annotated[Path, Help("Write the figure.")]
    chart: Annotated[str, Help(f"Have the figure show only one of: {', '.join(CHART_NAMES)}.")]


def take_files(config: Any) -> ComparisonFiles:
    """Remove those flags from a command's config, and check them before any long work."""
    wanted: Any = {name: config.pop(name) for name in ComparisonFiles.__annotations__ if name in config}
    if "chart" in wanted and (wanted["chart"] not in CHART_NAMES or not wanted.keys() & {"pdf", "svg"}):
        raise BadInput(f"--chart goes with --pdf or --svg, and is one of: {', '.join(CHART_NAMES)}.")
    if folders := [file for file in wanted.values() if isinstance(file, Path) and file.is_dir()]:
        raise BadInput(f"{folders[0]} is a folder. Give a file's name.")
    return wanted


def show_comparison(found: Comparison, wanted: ComparisonFiles, as_json: bool) -> None:
    every = found, *found.others
    if as_json:
        print_json(found)
    else:
        for each in every:
            for table in each.tables:
                print_table(table)
            print(each)
        say(dict.fromkeys(note for each in every for note in each.notes))
    _write(found, wanted)


def _write(found: Comparison, wanted: ComparisonFiles) -> None:
    if "html" in wanted:
        found.to_html(wanted["html"])
    if "csv" in wanted:
        found.to_csv(wanted["csv"])
    if "prompt_csv" in wanted:
        found.to_csv(wanted["prompt_csv"], by="prompt")
    if "latex" in wanted:
        found.to_latex(wanted["latex"])
    if "markdown" in wanted:
        found.to_markdown(wanted["markdown"])
    for format, file in (("pdf", wanted.get("pdf")), ("svg", wanted.get("svg"))):
        if file and found.charts:
            found.to_figure(file, wanted.get("chart"), format)
        elif file:  # this must not hide a failed check
            say([f"{file} was not written, since no run has a gap to draw."])
