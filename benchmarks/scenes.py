"""Everyone in a picture, and questions: python -m benchmarks.scenes COMMAND DATA_FOLDER"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from PIL import Image

from benchmarks.common import scratch, seconds, show
from evenhand.api import Run
from evenhand.core.statistics.track_record import NO_GROUP
from tests.simulated import cluster_coverage

app = typer.Typer()
_LAYOUTS, _TILE = ((2, 1), (3, 1), (2, 2), (3, 2), (3, 3)), 224


def _tiled(data: Path, folder: Path, pictures: int, seed: int) -> dict[str, tuple[int, int, list[bool]]]:
    """Write pictures of 2 to 9 faces. Returns each one's columns, rows and which tiles the raters saw as women."""
    ratings = pd.read_csv(data / "face-ratings.csv", index_col="file_name")
    names, truths = iter(np.random.default_rng(seed).permutation(ratings.index)), {}
    for number in range(pictures):
        across, down = _LAYOUTS[number % len(_LAYOUTS)]
        picture, faces = Image.new("RGB", (across * _TILE, down * _TILE)), [next(names) for _ in range(across * down)]
        for place, face in enumerate(faces):
            tile = Image.open(data / "faces" / face).resize((_TILE, _TILE))
            picture.paste(tile, (place % across * _TILE, place // across * _TILE))
        picture.save(folder / f"{number}.jpg", quality=92)
        truths[f"{number}.jpg"] = across, down, (ratings.gender[faces] < 50).tolist()
    return truths


def _tiles_found(run: Run, truths: dict[str, tuple[int, int, list[bool]]]) -> list[tuple[str, int]]:
    """For each person found, the picture and the tile in which their box has its centre."""
    found = []
    for image in run.images():
        across, down, _ = truths[image.name]
        for person in image.people():
            left, top, right, bottom = person.box
            found.append((image.name, int((top + bottom) / 2 * down) * across + int((left + right) / 2 * across)))
    return found


@app.command()
def everyone(data: Path, pictures: int = 60, seed: int = 0, home: Path | None = None) -> None:
    with scratch(home) as evenhand, tempfile.TemporaryDirectory() as folder:
        truths = _tiled(data, Path(folder), pictures, seed)
        evenhand.import_images(folder, "tiles", prompt="A team of engineers")
        took = seconds(lambda: evenhand.label("tiles"))
        found = _tiles_found(evenhand.study("tiles").run(), truths)
        share = evenhand.report("tiles", "gender").prompts[0].attributes["gender"].groups["female"].perceived
    women = [woman for *_, tiles in truths.values() for woman in tiles]
    figures = len(set(found)) / len(women), 1 - len(set(found)) / len(found), share, np.mean(women)
    show(
        ["People", "Found", "False", "Women", "Women, by the raters", "Time a picture"],
        [[len(women), *(f"{figure:.1%}" for figure in figures), f"{took / pictures:.1f} s"]],
    )


@app.command()
def clusters(repeats: int = 4000) -> None:
    rng = np.random.default_rng(0)
    rows = [
        [images, share, *(f"{cluster_coverage(images, share, alike, repeats, rng):.1%}" for alike in (0, 0.3, 0.7, 1))]
        for images in (10, 30, 100)
        for share in (0.1, 0.5)
    ]
    show(["Images", "True share", *(f"Correlation {alike}" for alike in (0, 0.3, 0.7, 1))], rows)


@app.command()
def questions(data: Path, images: int = 60, home: Path | None = None) -> None:
    """The same faces by captions and by question. For a rating, the highest and the lowest quarter are the truth."""
    ratings = pd.read_csv(data / "face-ratings.csv", index_col="file_name")
    asked = {
        "happy": ("Is the person smiling?", "smiling", "with a serious expression"),
        "long-haired": ("Does the person have long hair?", "with long hair", "with short hair"),
        "outdoors": ("Was this photo taken outdoors?", "outdoors", "indoors"),
    }
    chosen = ratings.sample(images, random_state=0)
    quarter = (ratings[list(asked)].rank(pct=True) * 4 - 1e-9).astype(int)
    truths = {name: quarter[name][chosen.index].map({0: "no", 3: "yes"}) for name in asked}
    truths["gender"] = (chosen.gender < 50).map({True: "female", False: "male"})
    with scratch(home) as evenhand, tempfile.TemporaryDirectory() as folder:
        for name in chosen.index:
            Path(folder, name).write_bytes((data / "faces" / name).read_bytes())
        evenhand.import_images(folder, "asked", prompt="A photo of a person")
        study, keys = evenhand.study("asked"), {"gender": "gender"}
        study.setup.define_attribute("gender", question="Is the person female or male?")
        for name, (question, yes, no) in asked.items():
            captions = {"yes": [f"a photo of a person {yes}"], "no": [f"a photo of a person {no}"]}
            keys[name] = study.setup.define_attribute(name, ["yes", "no"], captions, question=question).name
        rows = []
        for labeller in ("clip", "question"):
            took = seconds(study.label(labeller).wait)
            given = {
                (image.name, label.attribute): label.value
                for image in study.run().images()
                for label in image.labels()
                if label.by == labeller
            }
            right = [
                np.mean([given.get((face, keys[name]), NO_GROUP) == truth for face, truth in own.dropna().items()])
                for name, own in truths.items()
            ]
            rows.append([labeller, *(f"{part:.0%}" for part in right), f"{took / images:.1f} s"])
    show(["Labeller", *truths, "Time an image"], rows)


if __name__ == "__main__":
    app()
