"""The measured errors of the default labellers. `python -m benchmarks.labeller --write` measures them again."""

from functools import cache

from pydantic import TypeAdapter

from evenhand.assets import ASSETS
from evenhand.core.record import Record
from evenhand.core.statistics.track_record import TrackRecord
from evenhand.core.targets.attributes import Attribute

RECORDS_FILE = ASSETS / "track_records.json"


class ShippedRecord(Record):
    """A record holds only for these models, and for the attribute with this `definition`."""

    encoder: str
    detector: str
    attribute: str
    definition: str
    record: TrackRecord


@cache
def shipped_records() -> list[ShippedRecord]:
    return TypeAdapter(list[ShippedRecord]).validate_json(RECORDS_FILE.read_bytes())


def shipped_record(encoder: str, detector: str, attribute: Attribute) -> TrackRecord | None:
    for entry in shipped_records():
        if (entry.encoder, entry.detector, entry.definition) == (encoder, detector, attribute.definition):
            return entry.record
    return None
