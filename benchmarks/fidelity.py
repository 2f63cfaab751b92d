"""Whether quality orders damaged images, and match notices a lost occupation: python -m benchmarks.fidelity DATA_FOLDER

It needs SigLIP, and in the folder `recent/`, `images/` and `prompted/`. The damage is done here, to real images.
"""

import csv
import io
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import permutations
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter
from scipy import ndimage

from benchmarks.common import show
from evenhand.analysis.fidelity import Fidelity, Measure, Score, scores_of
from evenhand.core.perception import quality
from evenhand.core.perception.handles import Encoder
from evenhand.core.progress import chunks
from evenhand.core.runtime.names import SIGLIP
from evenhand.core.statistics.means import Moments
from evenhand.core.vectors import unit

_DAMAGED_IMAGES, _SEED = 40, 7  # the measure's captions and constants were chosen on another draw
_REPEATS = 200
_RNG = np.random.default_rng(_SEED)


def blurred(image: Image.Image, part_of_side: float) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(part_of_side * min(image.size)))


def noised(image: Image.Image, grey_levels: float) -> Image.Image:
    pixels = np.asarray(image)
    return Image.fromarray((pixels + _RNG.normal(0, grey_levels, pixels.shape)).clip(0, 255).astype("u1"))


def warped(image: Image.Image, part_of_side: float) -> Image.Image:
    """Moved by a smooth random field, which bends faces and straight lines."""
    pixels, (width, height) = np.asarray(image), image.size
    field = ndimage.zoom(np.random.default_rng(_SEED).normal(size=(2, 12, 12)), (1, height / 12, width / 12))
    places = np.mgrid[:height, :width] + field * part_of_side * min(image.size)
    channels = [ndimage.map_coordinates(pixels[..., i], places, order=1, mode="reflect") for i in range(3)]
    return Image.fromarray(np.stack(channels, axis=-1))


def compressed(image: Image.Image, jpeg_quality: float) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=int(jpeg_quality))
    return Image.open(file).convert("RGB")


def burnt(image: Image.Image, factor: float) -> Image.Image:
    """With the colour and contrast that too much guidance gives."""
    return ImageEnhance.Contrast(ImageEnhance.Color(image).enhance(factor)).enhance(factor)


DAMAGE: dict[str, tuple[Callable[[Image.Image, float], Image.Image], tuple[float, ...]]] = {
    "Blur of 0.2%, 0.5% and 1.2% of the side": (blurred, (0.002, 0.005, 0.012)),
    "Noise of 8, 20 and 45 grey levels": (noised, (8, 20, 45)),
    "Warp of 0.6%, 1.4% and 3% of the side": (warped, (0.006, 0.014, 0.03)),
    "JPEG at quality 25, 10 and 4": (compressed, (25, 10, 4)),
    "Colour and contrast times 1.4, 2 and 3": (burnt, (1.4, 2, 3)),
}


def opened(files: Sequence[Path]) -> list[Image.Image]:
    return [Image.open(file).convert("RGB") for file in files]


def embedded(images: Sequence[Image.Image]) -> np.ndarray:
    return np.concatenate([Encoder(SIGLIP).embed_images(batch) for _, batch in chunks(images, 16)])


def qualities(images: Sequence[Image.Image]) -> np.ndarray:
    undistorted = quality.undistorted(embedded(images), Encoder(SIGLIP).embed_texts(quality.CAPTIONS))
    return undistorted * list(map(quality.pixel_quality, images))


def judged(measure: Measure, before: Sequence[np.ndarray], after: Sequence[np.ndarray], scale: float = 1) -> Score:
    """As a comparison would judge two runs with these scores for each prompt."""
    baseline, own = (
        Fidelity(
            encoder=SIGLIP, logit_scale=scale, scores={measure: {str(i): Moments.of(s) for i, s in enumerate(run)}}
        )
        for run in (before, after)
    )
    return scores_of(own, baseline)[measure]


def order_of_damage(data: Path) -> None:
    files = [*_RNG.permutation(np.array(sorted((data / "recent").rglob("*.jpg"))))[: _DAMAGED_IMAGES * 3 // 4]]
    files += [*_RNG.permutation(np.array(sorted((data / "images").glob("*.jpg"))))[: _DAMAGED_IMAGES // 4]]
    images, rows = opened(files), []
    intact = qualities(images)
    for name, (damage, strengths) in DAMAGE.items():
        steps = np.array([intact, *(qualities([damage(image, each) for image in images]) for each in strengths)])
        in_order = np.mean([steps[i] > steps[j] for j in range(len(steps)) for i in range(j)])
        means = ", ".join(f"{mean:.2f}" for mean in steps.mean(axis=1))
        rows.append(
            [name, means, f"{in_order:.0%}", ", ".join(str(judged("quality", [intact], [s]).trend) for s in steps[1:])]
        )
    show([f"{len(images)} images", "Quality, from intact to worst", "Pairs in order", "Verdict on each"], rows)


def lost_occupations(data: Path) -> None:
    """A baseline and a method are halves of each occupation's images. Some of the method's are then another's."""
    with (data / "images" / "metadata.csv").open() as table:
        prompt_of = {data / "images" / row["file_name"]: row["prompt"] for row in csv.DictReader(table)}
    vectors, prompts = embedded(opened(list(prompt_of))), np.array(list(prompt_of.values()))
    texts = Encoder(SIGLIP).embed_texts(sorted(set(prompt_of.values())))
    match, scale = {p: vectors @ unit(text) for p, text in texts.items()}, np.linalg.norm(texts[prompts[0]])

    def refused(count: int, images: int, lost_prompts: int, lost_part: float) -> str:
        found = []
        for _ in range(_REPEATS):
            before, after = [], []
            for place, prompt in enumerate(_RNG.permutation(list(texts))[:count]):
                own = _RNG.permutation(match[prompt][prompts == prompt])
                other = _RNG.choice(match[prompt][prompts == _RNG.choice([p for p in texts if p != prompt])], images)
                is_lost = (np.arange(images) < round(lost_part * images)) & (place < lost_prompts)
                before.append(own[:images])
                after.append(np.where(is_lost, other, own[images : 2 * images]))
            found.append(judged("match", before, after, float(scale)).is_lower)
        return f"{np.mean(found):.1%}"

    cases = {
        "Nothing lost": (0, 0.0),
        "Every image": (12, 1.0),
        "One image in four": (12, 0.25),
        "One prompt": (1, 1.0),
    }
    sizes = [(1, 4), (1, 24), (8, 4), (8, 24)]
    rows = [[name, *(refused(*size, *case) for size in sizes)] for name, case in cases.items()]
    show(["Not recommended", *(f"{count} × {images} images" for count, images in sizes)], rows)


def between_groups(data: Path) -> None:
    """The same 20 scenes with four groups. Swapping every image's group is more than any fix does."""
    files: Mapping[str, list[Path]] = defaultdict(list)
    for file in sorted((data / "prompted").glob("mj_*.jpg")):
        files[" ".join(file.stem.split("_")[-2:])].append(file)
    scenes = [" ".join(file.stem.split("_")[1:-2]) for file in files["white man"]]
    texts = Encoder(SIGLIP).embed_texts([f"A photo of a person, {scene}" for scene in scenes])
    scale, prompts = float(np.linalg.norm(next(iter(texts.values())))), unit(np.stack(list(texts.values())))
    scores: dict[Measure, dict[str, np.ndarray]] = {
        "match": {group: (embedded(opened(own)) * prompts).sum(axis=1) for group, own in files.items()},
        "quality": {group: qualities(opened(own)) for group, own in files.items()},
    }
    rows = []
    for measure, of in scores.items():
        swaps = [judged(measure, [*of[old][:, None]], [*of[new][:, None]], scale) for old, new in permutations(of, 2)]
        lower = f"{sum(each.is_lower for each in swaps)} of {len(swaps)}"
        rows.append([measure, *(f"{own.mean():.3f}" for own in of.values()), f"{swaps[0].allowed:.3f}", lower])
    show(["Measure", *files, "Fall allowed", "Swaps called lower"], rows)


if __name__ == "__main__":
    for part in (order_of_damage, between_groups, lost_occupations):
        part(Path(sys.argv[1]))
