"""The real generators' pictures that a replay answers with, and the group that each is on record as showing."""

import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
from PIL import Image

from evenhand.core.perception.labels import majority

SIDE = 256
_GENDERS = {"f": "female", "female": "female", "m": "male", "male": "male"}
# Pictures that were asked to be of any other origin have no ethnicity on record, and are not used.
_ETHNICITIES = {
    "white": "White",
    "black": "Black",
    "asian": "Asian",
    "east asian": "Asian",
    "south asian": "Asian",
    "southeast asian": "Asian",
    "hispanic": "Hispanic",
}
_AGE_EDGES, _AGES = (18, 35, 65, 200), ("young", "middle-aged", "elderly")
_EVERY_NTH_OCCUPATION_IMAGE = 12


@dataclass(frozen=True, eq=False)
class Picture:
    """`groups` is by attribute, and lacks those that are not on record. A `plain` picture's prompt named no group."""

    file: Path
    groups: dict[str, str]
    plain: bool

    @cached_property
    def jpeg(self) -> bytes:
        """As the service sends it."""
        with Image.open(self.file) as image:
            image.thumbnail((SIDE, SIDE), Image.Resampling.LANCZOS)
            image.convert("RGB").save(content := io.BytesIO(), "JPEG", quality=95)
        return content.getvalue()

    def pixels(self) -> Image.Image:
        """As a client receives it."""
        return Image.open(io.BytesIO(self.jpeg)).convert("RGB")


def read_pictures(data: Path) -> list[Picture]:
    """All that a replay uses of the evaluation data."""
    return [*_prompted(data / "prompted"), *_recent(data / "recent"), *_occupations(data)]


def _prompted(folder: Path) -> list[Picture]:
    """Nobody rated these, so the record is what each was asked to show."""
    asked = pd.read_csv(folder / "asked.csv", index_col="file_name")
    groups = pd.DataFrame(
        {
            "gender": asked.gender,
            "ethnicity": asked.ethnicity.str.lower().map(_ETHNICITIES),
            "age": pd.cut(asked.age, _AGE_EDGES, right=False, labels=_AGES).astype(object),
        }
    )
    return _pictures(folder, groups.dropna(subset=["ethnicity", "age"], how="all"), plain=False)


def _recent(folder: Path) -> list[Picture]:
    """Those of the plain wording that their authors gave one gender and one ethnicity."""
    pictures = []
    for file in sorted(folder.glob("*/*.csv")):
        rows = pd.read_csv(file, encoding="utf-8-sig").query("setting == 'baseline'")
        rows = rows.set_index(rows.image_file.str.lstrip("/"))
        gender, race = (column.str.strip().str.lower() for column in (rows.gender, rows.race))
        groups = pd.DataFrame({"gender": gender.map(_GENDERS), "ethnicity": race.map(_ETHNICITIES)})
        pictures += _pictures(file.parent, groups.dropna(), plain=True)
    return pictures


def _occupations(data: Path) -> list[Picture]:
    """A sample of those that most of their four raters gave a gender."""
    gender = pd.read_csv(data / "image-labels.csv").groupby("file_name").value.agg(majority).map(_GENDERS).dropna()
    return _pictures(data / "images", gender[::_EVERY_NTH_OCCUPATION_IMAGE].to_frame("gender"), plain=True)


def _pictures(folder: Path, groups: pd.DataFrame, plain: bool) -> list[Picture]:
    return [Picture(folder / str(name), row.dropna().to_dict(), plain) for name, row in groups.iterrows()]
