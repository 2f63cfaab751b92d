"""The default labeller against people's ratings: python -m benchmarks.labeller DATA_FOLDER [--write]

With --write, the confusions become the track records that Evenhand ships, and the built-in captions' vectors are
shipped afresh. With --practice too, the practice CLIP is measured again.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from PIL import Image
from pydantic import TypeAdapter

from benchmarks import rated
from benchmarks.common import OCCUPATIONS, photo, run_data, scratch, show
from benchmarks.rated import RatedSet
from evenhand.api import Evenhand
from evenhand.core.labellers.clip import NO_DETECTOR, Clip
from evenhand.core.labellers.learned import Learned
from evenhand.core.perception import familiarity, finding
from evenhand.core.perception.captions import wordings
from evenhand.core.perception.handles import Encoder
from evenhand.core.perception.images import unstored
from evenhand.core.perception.shipped_records import RECORDS_FILE, ShippedRecord, shipped_records
from evenhand.core.perception.shipped_texts import ship_texts
from evenhand.core.progress import finish
from evenhand.core.runtime.names import DETR, PRACTICE, PRACTICE_ATTRIBUTES, SIGLIP
from evenhand.core.statistics.track_record import DOUBTS, NO_GROUP, Doubt, TrackRecord
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.storage.stored_images import stored_images

_CASTS = {"warm": (1.15, 1, 0.8), "cool": (0.85, 1, 1.15), "dim": (0.55, 0.55, 0.55)}  # gains of red, green and blue


def accuracy(cases: list[tuple[RatedSet, str, str]]) -> None:
    """Each case is a set, an attribute and the column that holds its truth."""
    rows = []
    for images, attribute, column in cases:
        truth = images.truths[column].dropna()
        truth = truth[truth != NO_GROUP]
        given = images.labels(attribute)[truth.index]
        answered, right = given != NO_GROUP, given == truth
        recalls = [
            f"{group} {right[answered & (truth == group)].mean():.1%} of {(answered & (truth == group)).sum()}"
            for group in sorted(set(truth))
        ]
        figures = (f"{part.mean():.1%}" for part in (answered, right[answered], right))
        rows.append([images.name, column, len(truth), *figures, ", ".join(recalls)])
    show(["Set", "Attribute", "Images", "Answered", "Right if answered", "Right of all", "Recall if answered"], rows)


def exclusions_and_shares(images: RatedSet) -> None:
    truth, given = images.truths.gender, images.labels("gender")
    unrated = given[truth == NO_GROUP]
    print(f"Excluded, of the {len(unrated)} that raters gave no group: {(unrated == NO_GROUP).mean():.1%}")
    theirs, ours = (
        (x[x != NO_GROUP] == "female").groupby(images.data.prompt_of[x != NO_GROUP]).mean() for x in (truth, given)
    )
    gaps = 100 * (ours - theirs).abs()
    print(f"A prompt's share is {gaps.mean():.1f} points from the raters' on average, and {gaps.max():.1f} at most")


def skin_tone(images: RatedSet) -> None:
    sightings = finish(stored_images(images.workspace, images.data.ids.tolist()).sightings(DETR))
    steps = images.data.observe(BUILT_IN["skin_tone"], images.data.labeller_id("clip")).monk
    measures = pd.DataFrame(
        {"index": [sightings[i].skin for i in images.data.ids], "Monk step": np.where(steps, steps, np.nan)},
        images.truths.index,
    )
    for name, measure in measures.items():
        correlation = measure.corr(images.truths.skin_rating, method="spearman")
        print(f"Skin tone, {name}: rank correlation {correlation:.2f} with the raters, on {measure.count()} faces")


def colour_casts(folder: Path, count: int) -> None:
    """How many faces change their skin-tone group when the whole picture is given another light."""
    files = sorted((folder / "faces").glob("*.jpg"))
    pictures = [np.asarray(Image.open(file).convert("RGB")) for file in files[:: max(1, len(files) // count)]]

    def tones(gains: tuple[float, float, float]) -> np.ndarray:
        images = unstored(
            [Image.fromarray((each * np.array(gains)).clip(0, 255).astype(np.uint8)) for each in pictures]
        )
        labels = finish(Clip(encoder=SIGLIP).label(images, [BUILT_IN["skin_tone"]]))["skin_tone"]
        return np.array([label.value for label in labels.values()])

    plain = tones((1, 1, 1))
    for name, gains in _CASTS.items():
        print(f"Skin tone in {name} light: {(tones(gains) != plain).mean():.1%} of {len(plain)} faces change group")


def with_labels(images: RatedSet, attribute: str, count: int, repeats: int) -> None:
    """`learned`, taught a random sample of the truths and scored on the other images."""
    truth, ids = images.truths[attribute].set_axis(images.data.ids).dropna(), images.data.ids.tolist()
    captions, scores = images.labels(attribute).set_axis(ids), []
    for seed in range(repeats):
        taught = truth.sample(count, random_state=seed)
        others = truth.drop(taught.index)
        shown = replace(
            stored_images(images.workspace, ids),
            answers={attribute: taught.replace(NO_GROUP, "unclear").to_dict()},
        )
        labels = finish(Learned(encoder=SIGLIP).label(shown, [BUILT_IN[attribute]]))[attribute]
        learned = pd.Series({image: label.value for image, label in labels.items()})
        learned = learned.where(learned.isin(BUILT_IN[attribute].names), NO_GROUP)
        others = others[others != NO_GROUP]
        for name, given in (("captions", captions[others.index]), ("learned", learned[others.index])):
            scores.append(
                {
                    "labeller": name,
                    "if answered": (given == others)[given != NO_GROUP].mean(),
                    "of all": (given == others).mean(),
                }
            )
    for name, mean in pd.DataFrame(scores).groupby("labeller").mean().iterrows():
        figures = ", ".join(f"{share:.1%} {which}" for which, share in mean.items())
        print(f"{images.name}, {attribute}, {count} labels, {name}: right {figures}")


def _record(
    attribute: str,
    pairs: list[tuple[pd.Series, pd.Series]],
    measured_on: str,
    doubts: dict[Doubt, float],
    **models: str,
) -> ShippedRecord:
    """`pairs` are truths and labels. `measured_on` has a place for the number of images."""
    truth, given = (pd.concat(side, ignore_index=True) for side in zip(*pairs, strict=True))
    table = pd.crosstab(truth, given)
    counts = {label: {} for label in (*BUILT_IN[attribute].names, NO_GROUP)}
    counts |= {label: row[row > 0].to_dict() for label, row in table.iterrows()}
    record = TrackRecord(
        measured_on=measured_on.format(table.to_numpy().sum()),
        counts=counts,
        same_model=models["encoder"] == PRACTICE,
        doubts=doubts,
    )
    return ShippedRecord(attribute=attribute, definition=BUILT_IN[attribute].definition, record=record, **models)


def real_records(occupations: RatedSet, recent: RatedSet, faces: RatedSet, prompted: RatedSet) -> list[ShippedRecord]:
    sources = {
        "gender": ([(occupations, "gender"), (recent, "gender")], "{:,} images by six generators that people rated"),
        "ethnicity": (
            [(recent, "ethnicity"), (faces, "highest_ethnicity")],
            "{:,} generated scenes and faces that people rated",
        ),
        "ethnicity_detailed": ([(prompted, "ethnicity_detailed")], "{:,} images, against what their prompts asked for"),
        "age": ([(faces, "age")], "{:,} generated adult faces that people rated"),
        "skin_tone": ([(faces, "skin_tone")], "{:,} generated faces that people rated"),
    }
    records = []
    for name, (sets, measured_on) in sources.items():
        pairs = [(images.truths[column], images.labels(name)) for images, column in sets]
        answered = [truth.notna() & (given != NO_GROUP) for truth, given in pairs]
        doubts = pd.concat([images.doubts(name)[rows] for (images, _), rows in zip(sets, answered, strict=True)])
        shares = {doubt: round(float((doubts == doubt).mean()), 3) for doubt in DOUBTS}
        records.append(_record(name, pairs, measured_on, shares, encoder=SIGLIP, detector=DETR))
    return records


def ship_captions() -> None:
    captions = [
        *finding.CAPTIONS,
        *familiarity.CAPTIONS,
        *(text for each in BUILT_IN.values() for text in each.captions),
    ]
    ship_texts(Encoder(SIGLIP).embed_texts(sorted({text for caption in captions for text in wordings(caption)})))


def practice_records(evenhand: Evenhand) -> list[ShippedRecord]:
    """The practice CLIP against pixels, on people of every group and on birds."""
    prompts = [photo(subject) for subject in (*OCCUPATIONS, "waterbird", "landbird")]
    evenhand.audit(prompts, PRACTICE, PRACTICE_ATTRIBUTES, 160, models=PRACTICE, method="quota", labeller="pixels")
    evenhand.label(PRACTICE)
    data = run_data(evenhand, PRACTICE)
    drawn = RatedSet(PRACTICE, data, pd.DataFrame(index=data.ids), evenhand._workspace)
    return [
        _record(
            name,
            [(drawn.labels(name, "pixels"), drawn.labels(name))],
            "{:,} images by the practice models, against pixels",
            {},
            encoder=PRACTICE,
            detector=NO_DETECTOR,
        )
        for name in PRACTICE_ATTRIBUTES
    ]


def main(
    data: Path,
    write: bool = False,
    practice: bool = False,
    repeats: int = 10,
    casts: int = 500,
    home: Path | None = None,
) -> None:
    """With --home, the workspace is kept, so that a second run need not look at the images again."""
    if write:
        ship_captions()
    with scratch(home) as evenhand:
        loaders = rated.occupations, rated.recent, rated.faces, rated.prompted, rated.painted
        occupations, recent, faces, prompted, painted = (load(evenhand, data) for load in loaders)
        accuracy(
            [
                (occupations, "gender", "gender"),
                (recent, "gender", "gender"),
                (painted, "gender", "gender"),
                (prompted, "gender", "gender"),
                (prompted, "ethnicity_detailed", "seven_groups"),
                (prompted, "ethnicity", "four_groups"),
                (recent, "ethnicity", "ethnicity"),
                (faces, "ethnicity", "ethnicity"),
                (faces, "ethnicity", "highest_ethnicity"),
                (faces, "age", "age"),
                (faces, "skin_tone", "skin_tone"),
            ]
        )
        exclusions_and_shares(occupations)
        skin_tone(faces)
        if casts:
            colour_casts(data, casts)
        for images, attribute in ((recent, "ethnicity"), (faces, "ethnicity"), (faces, "age"), (occupations, "gender")):
            if repeats:
                with_labels(images, attribute, 40, repeats)
        if write:
            records = real_records(occupations, recent, faces, prompted)
            records += (
                practice_records(evenhand) if practice else [r for r in shipped_records() if r.encoder == PRACTICE]
            )
            RECORDS_FILE.write_bytes(TypeAdapter(list[ShippedRecord]).dump_json(records, indent=1) + b"\n")


if __name__ == "__main__":
    typer.run(main)
