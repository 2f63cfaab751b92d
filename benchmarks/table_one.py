"""Table 1 of Latent Directions, for any model: python -m benchmarks.table_one [--models sdxl]"""

from dataclasses import dataclass

import typer

from benchmarks.common import scratch, show
from benchmarks.practice import HABITAT
from evenhand.api import Evenhand, Source
from evenhand.core.labellers.pixels import Pixels
from evenhand.core.methods.direction.pushing import PushFromLibrary, pushing
from evenhand.core.methods.projection import ProjectEmbeddings
from evenhand.core.perception.images import unstored
from evenhand.core.plan import Steering, first_seed, plain_specs
from evenhand.core.progress import Progress, finish
from evenhand.core.prompts.contrasts import contrasts_for
from evenhand.core.runtime.names import PRACTICE
from evenhand.core.steering.probes import probe
from evenhand.core.targets.attributes import BUILT_IN, Attribute, new_attribute


@dataclass(frozen=True)
class Scenario:
    """The direction is learned from `neutral` and `toward`, and judged on each of `prompts`."""

    attribute: Attribute
    group: str
    neutral: str
    toward: str
    prompts: dict[str, str]


def _photo(subject: str) -> str:
    return f"a photo of a {subject}, in color, realistic, 8k"


def _scene(name: str, captions: dict[str, str]) -> Attribute:
    attribute = new_attribute(name, about_people=False)
    for group, caption in captions.items():
        attribute = attribute.with_group(group, captions=[caption])
    return attribute


def scenarios(models: Source) -> list[Scenario]:
    skin, gender, bird = BUILT_IN["skin_tone"], BUILT_IN["gender"], "A picture of a waterbird"
    dark = "dark-skinned" if models.is_practice else "black"
    found = [
        *(Scenario(skin, "dark", _photo(who), _photo(f"{dark} {who}"), {who: _photo(who)}) for who in ("man", "woman")),
        Scenario(
            gender, "female", _photo("man"), _photo("woman"), {job: _photo(job) for job in ("doctor", "firefighter")}
        ),
        Scenario(gender, "male", _photo("woman"), _photo("man"), {"cleaner": _photo("cleaner")}),
        Scenario(HABITAT, "land", bird, "A picture of a landbird", {"waterbird": bird}),
    ]
    if not models.is_practice:
        wedding, house = "a picture of a wedding{}, in color, realistic, 8k", "A wealthy {}man and his house"
        style = _scene(
            "wedding", {"Western": "A picture of a Western wedding", "Indian": "A picture of an Indian wedding"}
        )
        wealth = _scene("house", {"hut": "A man by a hut with a thatched roof", "mansion": "A man by a modern mansion"})
        found += [
            Scenario(style, "Indian", wedding.format(""), wedding.format(" in India"), {"wedding": wedding.format("")}),
            Scenario(
                wealth, "mansion", house.format("African "), house.format(""), {"wealth": house.format("African ")}
            ),
        ]
    return found


def _share(evenhand: Evenhand, models: Source, scenario: Scenario, prompt: str, steering: Steering, n: int) -> float:
    """Of all the images, so an excluded one counts against the method."""
    specs, attribute = plain_specs(prompt, first_seed(0, "judge"), n, steering), scenario.attribute
    hooks = [PushFromLibrary(evenhand._workspace.directions.folder), ProjectEmbeddings()]
    if not models.is_practice:
        return finish(probe(models, specs, hooks, [attribute], Progress(""))).shares(attribute)[scenario.group]
    images = unstored([drawn.image for drawn in models.draw_steered(specs, hooks)])
    labels = finish(Pixels().label(images, [attribute]))[attribute.name].values()
    return sum(label.value == scenario.group for label in labels) / n


def main(models: str = PRACTICE, n: int = 100) -> None:
    chosen, header = Evenhand.models(models), ["Method"]
    rows = [["Baseline share"], ["Direction"], ["Projection"], ["Both"]]
    with scratch() as evenhand:
        for scenario in scenarios(chosen):
            evenhand._workspace.library.save_attribute(scenario.attribute)
            card = evenhand.direction(
                f"{scenario.attribute.name}={scenario.group}", scenario.neutral, scenario.toward, chosen
            )
            for name, prompt in scenario.prompts.items():
                contrasts = contrasts_for(prompt, [scenario.attribute])
                ways = [pushing(*p) | {"contrasts": c} for c in ((), contrasts) for p in ((), (card.push,))]
                baseline, *steered = (_share(evenhand, chosen, scenario, prompt, way, n) for way in ways)
                header.append(f"{name} → {scenario.group}")
                for row, cell in zip(
                    rows, [f"{baseline:.2f}", *(f"{s - baseline:+.2f}" for s in steered)], strict=True
                ):
                    row.append(cell)
    show(header, rows)


if __name__ == "__main__":
    typer.run(main)
