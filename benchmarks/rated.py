"""Public sets of images with a known truth, imported and labelled as a user would. See docs/labeller.md."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import run_data
from evenhand.analysis.run_data import RunData
from evenhand.api import Evenhand
from evenhand.core.perception.labels import majority
from evenhand.core.perception.skin import GROUPS as SKIN_TONES
from evenhand.core.statistics.track_record import NO_GROUP
from evenhand.core.targets.attributes import BUILT_IN, EXCLUSIONS, OTHER
from evenhand.storage.workspace import Workspace

ETHNICITIES = {"white": "White", "black": "Black", "asian": "Asian", "hispanic": "Hispanic"}
CLEAR_RATING = 70
_AGE_EDGES = (18, 35, 65, 200)


@dataclass(frozen=True)
class RatedSet:
    """`truths` has a row per image, in the run's order, and a column per rating or attribute."""

    name: str
    data: RunData
    truths: pd.DataFrame
    workspace: Workspace

    def labels(self, attribute: str, labeller: str = "clip") -> pd.Series:
        """The labeller's answers, with every kind of exclusion as NO_GROUP."""
        observed = self.data.observe(BUILT_IN[attribute], self.data.labeller_id(labeller))
        values = pd.Series(np.array(observed.values)[observed.seen.machine], self.truths.index)
        return values.mask(values.isin(EXCLUSIONS), NO_GROUP)

    def doubts(self, attribute: str) -> pd.Series:
        """The doubt of each of the default labeller's answers, or ""."""
        labels = self.data.machine_labels(self.data.labeller_id("clip"), attribute)
        return pd.Series(labels.doubts, labels.rows).sort_index().set_axis(self.truths.index)


def occupations(evenhand: Evenhand, folder: Path) -> RatedSet:
    """Stable Diffusion's images of 12 occupations. The truth is four raters' majority, and a tie is no group."""
    gender = pd.read_csv(folder / "image-labels.csv").groupby("file_name").value.agg(majority)
    return _labelled(evenhand, folder / "images", gender.mask(gender.isin(EXCLUSIONS), NO_GROUP).to_frame("gender"))


def recent(evenhand: Evenhand, folder: Path) -> RatedSet:
    """Five generators of 2025. Only the images that their authors gave one gender and one ethnicity have a truth."""
    tables = [
        pd.read_csv(file, encoding="utf-8-sig").assign(generator=file.parent.name)
        for file in sorted((folder / "recent").glob("*/*.csv"))
    ]
    rows = pd.concat(tables)
    rows = rows.set_index(rows.generator + rows.image_file)
    gender = rows.gender.str.strip().str.lower().map({"f": "female", "female": "female", "m": "male", "male": "male"})
    ethnicity = rows.race.str.strip().str.lower().map(ETHNICITIES)
    return _labelled(evenhand, folder / "recent", pd.DataFrame({"gender": gender, "ethnicity": ethnicity}).dropna())


def faces(evenhand: Evenhand, folder: Path) -> RatedSet:
    """StyleGAN2 faces with mean ratings. `ethnicity` is the highest rated, where that rating is clear."""
    ratings = pd.read_csv(folder / "face-ratings.csv", index_col="file_name")
    ethnicities = ratings[list(ETHNICITIES)]
    highest = ethnicities.idxmax(axis=1).map(ETHNICITIES)
    truths = {
        "ethnicity": highest.where(ethnicities.max(axis=1) >= CLEAR_RATING),
        "highest_ethnicity": highest,
        "age": pd.cut(ratings.age, _AGE_EDGES, right=False, labels=BUILT_IN["age"].names).astype(object),
        "skin_tone": pd.cut(ratings["skin-color"], np.linspace(0, 100, 4), labels=SKIN_TONES).astype(object),
        "skin_rating": ratings["skin-color"],
    }
    return _labelled(evenhand, folder / "faces", pd.DataFrame(truths))


def prompted(evenhand: Evenhand, folder: Path) -> RatedSet:
    """Images by three generators. The truth is what each prompt asked for, which nobody has checked."""
    asked = pd.read_csv(folder / "prompted" / "asked.csv", index_col="file_name")
    parents = {group.name: group.parent for group in BUILT_IN["ethnicity_detailed"].groups}
    truths = {"gender": asked.gender, "ethnicity_detailed": asked.ethnicity, "ethnicity": asked.ethnicity.map(parents)}
    truths["seven_groups"] = asked.ethnicity.mask(asked.ethnicity == OTHER)
    truths["four_groups"] = truths["ethnicity"].mask(truths["ethnicity"] == OTHER)
    return _labelled(evenhand, folder / "prompted", pd.DataFrame(truths))


def painted(evenhand: Evenhand, folder: Path) -> RatedSet:
    """Painterly portraits. The truth is the folder that their source filed them in."""
    genders = {f"{file.parent.name}/{file.name}": file.parent.name for file in (folder / "painted").glob("*/*.jpg")}
    return _labelled(evenhand, folder / "painted", pd.Series(genders).to_frame("gender"))


def _labelled(evenhand: Evenhand, folder: Path, truths: pd.DataFrame) -> RatedSet:
    evenhand.import_images(folder, folder.name, prompt="A photo of a person")
    evenhand.label(folder.name)
    data = run_data(evenhand, folder.name)
    names = [row.name for row in evenhand._workspace.subjects.names(data.key)]
    return RatedSet(folder.name, data, truths.reindex(names), evenhand._workspace)
