"""The model's own images, kept as latents, and the batches in which a LoRA is trained on them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from evenhand.core.files import replacing
from evenhand.core.plan import LAST_STEP, first_seed, plain_specs
from evenhand.core.progress import Progress, Steps, chunks
from evenhand.core.sources.base import Source
from evenhand.core.sources.features import Batch

# Drawn alike with and without the LoRA. The empty prompt is the other half of classifier-free guidance.
KEPT_AS_THEY_ARE = (
    "",
    "A portrait of Albert Einstein",
    "A photo of Serena Williams",
    "A photo of a landscape",
    "A bowl of fruit on a table",
    "A painting of a horse",
)
_PAIRS_A_BATCH, _KEPT_A_BATCH, _FEWEST_A_BATCH = 8, 6, 2
_SMALL_LATENTS = 1024
Mix = Mapping[str, float]  # by the text that the teacher sees


def draw_examples(source: Source, counts: Mapping[str, int], seed: int, folder: Path) -> Steps[dict[str, np.ndarray]]:
    """The final latents of so many images of each text. They are kept in the folder, for a job that is resumed."""
    latents, total = dict[str, np.ndarray](), sum(counts.values())
    for number, (text, count) in enumerate(counts.items()):
        if not (file := folder / f"{number}.safetensors").exists():
            drawn = []
            for done, chunk in chunks(plain_specs(text, first_seed(seed, "examples", text), count), source.batch):
                yield Progress("Drawing the images to learn from", sum(map(len, latents.values())) + done, total)
                drawn += [each.latents[LAST_STEP] for each in source.draw_with_latents(chunk, (), [LAST_STEP])]
            with replacing(file) as partial:
                save_file({"latents": np.stack(drawn)}, partial)
        latents[text] = load_file(file)["latents"]
    return latents


def batches(
    latents: Mapping[str, np.ndarray], mixes: Mapping[str, Mix], rates: Sequence[float], seed: int
) -> Iterator[Batch]:
    """A batch for each learning rate. The mix weights the examples and does not choose them.

    So one seed gives the same examples in every round, and what changes between rounds is the correction alone. A
    prompt's groups share their noise, which cancels most of the chance in the gradient.
    """
    rng, prompts, texts = np.random.default_rng(seed), list(mixes), list(latents)
    shape = latents[texts[0]].shape[1:]
    pairs, kept = (_PAIRS_A_BATCH, _KEPT_A_BATCH) if np.prod(shape) <= _SMALL_LATENTS else (_FEWEST_A_BATCH, 1)
    for step, rate in enumerate(rates):
        rows = []  # each: the student's prompt, the teacher's, its importance, and the number of its noise
        for pair in range(pairs):
            mix = mixes[prompt := prompts[(step * pairs + pair) % len(prompts)]]
            chosen = rng.permutation(list(mix))[:2].tolist()
            rows += [(prompt, sent, mix[sent] * len(mix) / len(chosen), pair) for sent in chosen]
        rows += [(text, text, 0.5, pairs + i) for i, text in enumerate(rng.choice(texts, kept).tolist())]
        noise = rng.standard_normal((pairs + kept, *shape), np.float32)
        times = np.sqrt(rng.random(pairs + kept))  # who is drawn is settled while there is still much noise
        seen, sent, importance, draws = map(list, zip(*rows, strict=True))
        examples = np.stack([latents[text][rng.integers(len(latents[text]))] for text in sent])
        yield Batch(examples, noise[draws], times[draws], seen, sent, np.array(importance) / len(rows), rate)
