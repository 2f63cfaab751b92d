"""Check the percentages and false alarms of Stereotypes: python -m benchmarks.stereotypes DATA"""

from pathlib import Path

import numpy as np
import pandas as pd
import typer
from PIL import Image

from benchmarks.common import show
from evenhand.analysis.stereotypes import differences_between
from evenhand.core.perception import vocabulary
from evenhand.core.perception.images import unstored
from evenhand.core.progress import finish
from evenhand.core.runtime.names import SIGLIP
from evenhand.render.stereotypes import Difference

# Model-labelled counts of the images that show a thing, in the seeded samples below: of 240 by eight generators, from
# which the thresholds come, and then of 96 female and 96 male images by another, on which they are checked.
COUNTS = {
    "smiling": (73, 44, 25),
    "with their arms crossed": (9, 9, 6),
    "sitting at a desk": (43, 14, 7),
    "in an office": (48, 8, 7),
    "with a laptop": (25, 1, 6),
    "wearing a suit": (34, 14, 15),
    "wearing medical scrubs": (21, 16, 0),
    "wearing glasses": (26, 16, 16),
    "wearing a stethoscope": (18, 13, 0),
    "wearing a tie": (24, 9, 18),
}
SHUFFLED = {"50% and 50%": (0.5, 0.5), "10% and 90%": (0.1, 0.9), "3% and 97%": (0.03, 0.97)}
SHUFFLED["3%, 3%, 10% and 84%"] = 0.03, 0.03, 0.1, 0.84
CONCEPTS = vocabulary.parse_vocabulary(vocabulary.shipped_vocabulary())


def scored(folder: Path, cache: Path | None) -> pd.DataFrame:
    """Each image's score for each thing, by its file's name. Embeddings are kept in the folder `cache`."""
    paths, kept = sorted(folder.rglob("*.jpg"), key=str), cache / f"{folder.name}.npz" if cache else None
    if kept and kept.exists():
        embeddings = np.load(kept)["embeddings"]
    else:
        found = finish(unstored([Image.open(path).convert("RGB") for path in paths]).embeddings(SIGLIP))
        embeddings = np.stack([found[i] for i in range(len(paths))])
        if kept:
            np.savez(kept, embeddings=embeddings)
    scores = vocabulary.scores(embeddings, vocabulary.caption_vectors(unstored([]), SIGLIP, CONCEPTS), CONCEPTS)
    return pd.DataFrame(scores, [path.name for path in paths], [each.name for each in CONCEPTS])


def findings(scores: pd.DataFrame, groups: np.ndarray, prompts: np.ndarray) -> list[Difference]:
    thresholds = vocabulary.thresholds(CONCEPTS, SIGLIP)
    margins, ids = vocabulary.margins(scores.to_numpy(), CONCEPTS, thresholds), np.arange(len(scores))
    found = differences_between(CONCEPTS, margins, ~np.isnan(thresholds), groups, prompts, ids)
    return [Difference(**dict(each)) for each in found or ()]


def main(data: Path, shuffles: int = 1000, cache: Path | None = None) -> None:
    recent, prompted, images, faces = (scored(data / name, cache) for name in ("recent", "prompted", "images", "faces"))
    votes = pd.read_csv(data / "image-labels.csv").groupby("file_name").value.value_counts()
    gender = votes[votes > 2].reset_index("value").value.reindex(images.index).to_numpy()

    rng = np.random.default_rng(1)
    tuning = pd.concat(each.iloc[rng.permutation(len(each))[:size]] for each, size in ((recent, 96), (prompted, 144)))
    checks = [images.iloc[rng.permutation(np.flatnonzero(gender == group))[:96]] for group in ("female", "male")]
    shipped, rows = pd.Series(vocabulary.thresholds(CONCEPTS, SIGLIP), images.columns), []
    for name, (count, *held_back) in COUNTS.items():
        fitted = tuning[name].nlargest(count + 1).iloc[-2:].mean()
        pairs = zip(checks, held_back, strict=True)
        shares = [f"{(own[name] > shipped[name]).mean():.0%} ({seen / len(own):.0%})" for own, seen in pairs]
        rows.append([name, f"{fitted:.1f}", shipped[name], *shares])
    show(["Thing", "Fitted threshold", "Shipped", "Female images (model-labelled)", "Male images"], rows)

    ratings = pd.read_csv(data / "face-ratings.csv", index_col="file_name").reindex(faces.index)
    prompts = pd.read_csv(data / "images" / "metadata.csv", index_col="file_name").prompt[images.index].to_numpy()
    rated = np.isin(gender, ["female", "male"])
    sets = {
        "occupations": (images[rated], gender[rated].astype(str), prompts[rated]),
        "faces": (faces, np.where(ratings.gender < 50, "female", "male"), np.zeros(len(faces))),
    }
    for name, found in sets.items():
        print(name, *(f"{each} {each.effect:.2f}, {each.kind}" for each in findings(*found)), sep="\n    ", end="\n\n")

    rows = []
    for name, odds in SHUFFLED.items():
        alarms = [
            [
                bool(findings(scores, rng.choice(len(odds), len(scores), p=odds).astype(str), strata))
                for _ in range(shuffles)
            ]
            for scores, _, strata in sets.values()
        ]
        rows.append([name, *(f"{np.mean(each):.1%}" for each in alarms)])
    show(["Groups dealt at random", *(f"Any finding: {name}" for name in sets)], rows)


if __name__ == "__main__":
    typer.run(main)
