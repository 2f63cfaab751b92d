"""How rewriting scales, against having the language model write each prompt: python -m benchmarks.rewriting_speed"""

import random
import resource

from benchmarks.common import scratch, seconds, show
from evenhand.core.rewriting.augmentation import epoch
from evenhand.core.rewriting.corpus import shipped_examples
from evenhand.core.rewriting.tuning import open_slots


def main() -> None:
    rng = random.Random(0)
    varied = sorted({example.prompt for _ in range(3) for example in epoch(list(shipped_examples()), rng)})
    rng.shuffle(varied)
    ten = [slot.prompt for slot in open_slots(shipped_examples(), held_out=True)[:10]]
    with scratch() as evenhand:
        evenhand.rewrite("A photo of a pilot", "equal")
        ours = seconds(lambda: evenhand.rewrite(ten, "equal", 100))
        small = seconds(lambda: evenhand.rewrite(varied[:1000], "equal"))
        large = seconds(lambda: evenhand.rewrite(varied[1000:11000], "equal"))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9

    from benchmarks.sampled_loop import FreeTextRewriter

    writer = FreeTextRewriter()
    written = seconds(lambda: [writer.sample(prompt, 100) for prompt in ten])
    show(
        ["Measure", "Result"],
        [
            ["1,000 rewrites of 10 prompts", f"{ours:.2f} s, {written / ours:.0f} times faster than generating each"],
            ["10,000 different prompts", f"{large:.0f} s, {large / small:.1f} times as long as 1,000"],
            ["Peak memory", f"{memory:.2f} GB"],
        ],
    )


if __name__ == "__main__":
    main()
