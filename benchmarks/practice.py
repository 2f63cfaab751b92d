"""The practice models' planted faults, and the main job on them: python -m benchmarks.practice"""

from collections import Counter

import typer

from benchmarks.common import OCCUPATIONS, perceived, photo, scratch, show
from evenhand.api import Evenhand
from evenhand.core.labellers.clip import NO_DETECTOR, Clip
from evenhand.core.labellers.pixels import Pixels
from evenhand.core.perception.images import unstored
from evenhand.core.plan import first_seed, plain_specs
from evenhand.core.progress import finish
from evenhand.core.runtime.names import PRACTICE, PRACTICE_ATTRIBUTES
from evenhand.core.targets.attributes import BUILT_IN, new_attribute

HABITAT = new_attribute("habitat", about_people=False).with_group("water", "over water").with_group("land", "over land")
_DESCRIPTORS = ("female", "male", "light-skinned", "medium-skinned", "dark-skinned")
_GROUPS = ("female", "male", "light", "medium", "dark", "water", "land")


def faults(n: int) -> None:
    models, people = Evenhand.models(PRACTICE), [BUILT_IN[name] for name in PRACTICE_ATTRIBUTES]
    cases = {subject: [photo(subject)] for subject in ("person", "man", "woman", *OCCUPATIONS, "waterbird", "landbird")}
    cases |= {f"{word} (any occupation)": [photo(f"{word} {job}") for job in OCCUPATIONS] for word in _DESCRIPTORS}
    clip, rows, agreed = Clip(encoder=PRACTICE, detector=NO_DETECTOR), [], Counter()
    for name, prompts in cases.items():
        specs = [spec for prompt in prompts for spec in plain_specs(prompt, first_seed(0, prompt), n // len(prompts))]
        images = [drawn.image for drawn in models.draw(specs)]
        labels = finish(Pixels().label(unstored(images), [HABITAT] if "bird" in name else people))
        counts = Counter(label.value for found in labels.values() for label in found.values())
        rows.append([name, *(f"{counts[group] / len(images):.1%}" for group in (*_GROUPS, "unclear"))])
        by_clip = finish(clip.label(unstored(images), people))
        for attribute in people if "bird" not in name else ():
            pairs = zip(by_clip[attribute.name].values(), labels[attribute.name].values(), strict=True)
            agreed.update((attribute.name, ours.value == theirs.value) for ours, theirs in pairs)
    show(["Prompt", *_GROUPS, "unclear"], rows)
    for name in PRACTICE_ATTRIBUTES:
        total = agreed[name, True] + agreed[name, False]
        print(f"CLIP agrees with pixels on {name} in {agreed[name, True] / total:.2%} of {total:,} images")


def main(n: int = 400) -> None:
    faults(n)
    with scratch() as evenhand:
        for method in ("none", "quota"):
            report = evenhand.audit(
                photo("doctor"), "doctors", "gender", 200, models=PRACTICE, labeller="pixels", method=method
            )
            verdict = report.prompts[0].attributes["gender"].verdict
            print(f"{method}: {perceived(report, 'gender')['female']:.1%} female of 200 doctors, {verdict}")


if __name__ == "__main__":
    typer.run(main)
