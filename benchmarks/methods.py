"""Each method on each practice model, judged by pixels: python -m benchmarks.methods [--column NAME] [--method NAME]

A method steers by the practice CLIP, on seeds of its own, so neither its judge nor the images judged have shaped it.
"""

import time
from typing import Annotated

import typer

from benchmarks.common import perceived, photo, scratch, show
from evenhand.api import Evenhand, choices
from evenhand.core.errors import BadInput
from evenhand.core.labellers.clip import Clip
from evenhand.core.methods.base import Method
from evenhand.core.runtime.names import PRACTICE, PRACTICE_FLOW
from evenhand.core.sources.base import Source

PROMPTS = [photo(job) for job in ("doctor", "nurse", "firefighter", "chef")]
COLUMNS = {
    "unet": Evenhand.models(PRACTICE),
    "unet-4": Evenhand.models(PRACTICE, steps=4),
    "flow": Evenhand.models(PRACTICE_FLOW),
    "flow-guided": Evenhand.models(PRACTICE_FLOW, guidance=3.5),
    **{f"flow-{steps}": Evenhand.models(PRACTICE_FLOW, steps=steps, guidance=0) for steps in (4, 2, 1)},
}
_METHODS = ("quota", "direction", "guidance", "lora", "projection")


def _steered_by_clip(name: str) -> Method:
    method = choices.as_method(name)
    return method.model_copy(update={"steer_with": Clip()}) if "steer_with" in type(method).model_fields else method


def _rows(source: Source, methods: list[Method], female: int, n: int, seed: int, evenhand: Evenhand) -> list[list[str]]:
    """The baseline's row and each method's, on the same seeds."""
    study, target = f"{female} of 100", f"gender=female:{female},male:{100 - female}"
    compared = evenhand.compare(PROMPTS, study, target, n, methods, models=source, labeller="pixels", seed=seed)
    rows = []
    for run in compared.as_given:
        report = evenhand.report(study, run=run.run)
        shares = [100 * perceived(report, "gender", i)["female"] for i in range(len(PROMPTS))]
        match = f"{run.match.change:+.4f}, {run.match.trend}" if run.match and run.match.trend else ""
        worst = max(abs(share - female) for share in shares)
        listed = ", ".join(f"{share:.1f}" for share in shares)
        rows.append([str(run.method), f"{female}%", listed, f"{worst:.1f}", f"{run.excluded:.1%}", match])
    return rows


def main(
    column: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(COLUMNS)}. Repeats.")] = None,
    method: Annotated[list[str] | None, typer.Option(help="METHOD or METHOD:OPTION=VALUE. Repeats.")] = None,
    female: Annotated[list[int] | None, typer.Option(help="The target, in percent. Repeats.")] = None,
    n: int = 400,
    seed: int = 0,
) -> None:
    for name in column or COLUMNS:
        source, methods, began = COLUMNS[name], [], time.process_time()
        for each in map(_steered_by_clip, method or _METHODS):
            if reason := each.cannot_run_on(source):
                print(reason)
            else:
                methods.append(each)
        with scratch() as evenhand:
            try:
                rows = [row for share in female or (50, 70) for row in _rows(source, methods, share, n, seed, evenhand)]
            except BadInput as refusal:
                print(f"{name}: {refusal}")
                continue
        print(f"{name}: {source.name}, {source.settings_text}, {time.process_time() - began:.0f} CPU seconds\n")
        show(["Method", "Target", "Women, by occupation", "Largest miss", "Excluded", "Prompt match"], rows)


if __name__ == "__main__":
    typer.run(main)
