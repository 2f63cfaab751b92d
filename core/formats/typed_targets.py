"""Targets as users type them: a preset, `gender=female:50,male:50`, or a row of the shipped table."""

import math
from collections.abc import Sequence

from evenhand.core.errors import BadInput
from evenhand.core.targets.attributes import SHIPPED, Catalogue, attribute_key
from evenhand.core.targets.editing import combined, in_names_of, with_catalogue
from evenhand.core.targets.names import refuse_near_misses
from evenhand.core.targets.target import JointShare, Shares, Target, equal_target, make_target, marginals

US_WORKFORCE = "us-workforce-2022"
BLS_ROW = "bls-2022:"
PRESET_NAMES = ("equal", US_WORKFORCE)
_FORMS = (
    f"Give a preset ({', '.join(PRESET_NAMES)}, {BLS_ROW}OCCUPATION), an attribute's name for equal shares, "
    "or shares such as gender=female:50,male:50."
)


def parse_target(specs: str | Sequence[str | Target], catalogue: Catalogue = SHIPPED) -> Target:
    """The target that some specs give together. Where two set one attribute, the later wins."""
    listed = [specs] if isinstance(specs, str) else specs
    parts = [
        _adopted(spec, catalogue) if isinstance(spec, Target) else _parse(spec.strip(), catalogue) for spec in listed
    ]
    if not parts:
        raise BadInput(f"No target was given. {_FORMS}")
    return combined(parts)


def _adopted(target: Target, catalogue: Catalogue) -> Target:
    """A target that was made elsewhere, in the catalogue's names. Those from a table are as someone typed them."""
    target = in_names_of(target, catalogue)
    if target.table:
        refuse_near_misses(target.given, catalogue)
    return target


def _parse(spec: str, catalogue: Catalogue) -> Target:
    key = attribute_key(spec)
    if key == "equal":
        return equal_target(catalogue[name] for name in ("ethnicity", "gender"))
    if key in ("us_workforce_2022", "us_workforce"):
        return _bls_row("Total, 16 years and over", catalogue)
    if spec.lower().startswith(BLS_ROW):
        return _bls_row(spec[len(BLS_ROW) :], catalogue)
    if key in catalogue:
        return equal_target([catalogue[key]])
    if "=" not in spec:
        refuse_near_misses({spec: ()}, catalogue)
        raise BadInput(f"'{spec}' is not a target. {_FORMS}")
    return _typed(spec, catalogue)


def _bls_row(row: str, catalogue: Catalogue) -> Target:
    from evenhand.core.formats.target_tables.table import bls_2022  # a recipe loads sooner without the table reader

    return with_catalogue(bls_2022().target(row), catalogue)


def _typed(spec: str, catalogue: Catalogue) -> Target:
    left, _, right = spec.partition("=")
    names = [attribute_key(name) for name in left.split("&")]
    cells: dict[tuple[str, ...], float] = {}
    for entry in filter(str.strip, right.split(",")):
        groups, _, number = entry.rpartition(":")
        cell = tuple(group.strip() for group in groups.split("&"))
        try:
            share = float(number.strip().removesuffix("%"))
        except ValueError:
            share = math.nan
        if len(cell) != len(names) or not all(cell) or not math.isfinite(share) or share < 0:
            form = "&".join(["GROUP"] * len(names))
            raise BadInput(f"In the target '{spec}', '{entry.strip()}' is not {form}:SHARE with a share from 0 up.")
        if cell in cells:
            raise BadInput(f"In the target '{spec}', {'&'.join(cell)} is given twice.")
        cells[cell] = share
    as_fractions = "%" not in right and max(cells.values(), default=0) <= 1
    cells = {cell: share if as_fractions else share / 100 for cell, share in cells.items()}
    joint = [JointShare(groups=dict(zip(names, cell, strict=True)), share=share) for cell, share in cells.items()]
    refuse_near_misses(shares := marginals(cells, names), catalogue)
    target = make_target(shares, catalogue, joint if len(names) > 1 else ())
    return target.model_copy(update={"notes": (*_additions(target.shares, catalogue), *target.notes)})


def _additions(shares: dict[str, Shares], catalogue: Catalogue) -> list[str]:
    """A note on the groups that are new, so that none is made unseen."""
    return [
        f"New to {name}: {', '.join(new)}. The name is used as the descriptor."
        for name, groups in shares.items()
        if (new := [group for group in groups if not (name in catalogue and catalogue[name].find(group))])
    ]
