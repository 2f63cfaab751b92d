"""What directions do on the practice models, judged by pixels: python -m benchmarks.directions"""

from collections import Counter
from collections.abc import Sequence

from benchmarks.common import perceived, photo, scratch, show
from benchmarks.practice import HABITAT
from evenhand.api import Evenhand
from evenhand.core.methods.direction.directions import DirectionCard
from evenhand.core.methods.direction.pushing import PushFromLibrary, pushing
from evenhand.core.plan import first_seed, plain_specs
from evenhand.core.practice.pixels import read_pixels
from evenhand.core.runtime.names import PRACTICE

_IMAGES = 200


def _shares(evenhand: Evenhand, prompt: str, cards: Sequence[DirectionCard], wanted: set[str]) -> tuple[float, float]:
    """Of fresh images: the share that shows all the wanted groups, and the share excluded."""
    specs = plain_specs(prompt, first_seed(0, "judge", prompt), _IMAGES, pushing(*(card.push for card in cards)))
    models = Evenhand.models(PRACTICE)
    seen = [
        read_pixels(drawn.image)
        for drawn in models.draw_steered(specs, [PushFromLibrary(evenhand._workspace.directions.folder)])
    ]
    counts = Counter(
        wanted <= groups for groups, outdoors in seen if len(groups) == 2 or (outdoors and "bird" in prompt)
    )
    return counts[True] / max(1, counts.total()), 1 - counts.total() / _IMAGES


def main() -> None:
    with scratch() as evenhand:
        evenhand._workspace.library.save_attribute(HABITAT)
        woman = evenhand.direction("gender=female", "a photo of a man", "a photo of a woman", PRACTICE)
        dark = evenhand.direction("skin_tone=dark", "a photo of a person", "a photo of a dark-skinned person", PRACTICE)
        land = evenhand.direction("habitat=land", photo("waterbird"), photo("waterbird over land"), PRACTICE)
        cases = [(job, cards) for cards in ([woman], [dark], [woman, dark]) for job in ("doctor", "firefighter")]
        rows = []
        for subject, cards in [*cases, ("waterbird", [land])]:
            wanted = {card.group for card in cards}
            (before, _), (after, excluded) = (_shares(evenhand, photo(subject), used, wanted) for used in ([], cards))
            setting = " + ".join(f"{card.group} (step {card.step}, weight {card.weight:g})" for card in cards)
            rows.append([setting, subject, f"{before:.1%}", f"{after:.1%}", f"{excluded:.1%}"])
        show(["Direction", "Prompt", "Without", "With", "Excluded"], rows)

        report = evenhand.audit(
            photo("doctor"), "half", "gender", 400, models=PRACTICE, labeller="pixels", method="direction"
        )
        sent = {image.sent for image in evenhand.study("half").run().images()}
        print(f"--method direction, 50/50: {perceived(report, 'gender')['female']:.1%} female. Prompts sent: {sent}")


if __name__ == "__main__":
    main()
