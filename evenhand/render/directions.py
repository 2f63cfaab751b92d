"""Words and tables for a latent direction."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import PurePath

from PIL import Image

from evenhand.core.methods.direction.directions import DirectionCard
from evenhand.render.image_grid import ImageGrid
from evenhand.render.pictures import Picture
from evenhand.render.wording import Table, percent, spaced


def direction_title(card: DirectionCard) -> str:
    """Unless renamed: its group, setting, model and time, which are what tell two directions apart."""
    made = f"{PurePath(card.latent_space.image_model).name}, {datetime.fromtimestamp(card.created):%d %b %H:%M:%S}"
    usual = f"To {card.group} ({spaced(card.attribute)}): step {card.step}, weight {card.weight:g}, {made}"
    return card.title or (f"{usual} (no sure effect)" if card.failure else usual)


def effect_table(card: DirectionCard) -> Table:
    """What the direction does to its own group and to the other attributes, at the nearest setting that was tried."""
    before, after = card.baseline, card.trial
    shares = [
        (card.attribute, card.group, before.share, after.share),
        ("", "no main person", before.excluded, after.excluded),
    ]
    for name, groups in before.others.items():
        shares += [(name, group, share, after.others[name][group]) for group, share in groups.items()]
    rows = [
        [spaced(name), group, percent(old), percent(new), f"{100 * (new - old):+.0f}"]
        for name, group, old, new in shares
    ]
    caption = (
        f"By the labeller, on: {'; '.join(card.search_prompts)}. These images chose the setting, so judge it with a "
        f"run. On unseen seeds the SVM told the two prompts apart {card.accuracy[card.step]:.0%} of the time."
    )
    if card.failure:
        caption = f"This direction {card.failure}. {caption}"
    elif (check := card.confirmation) and card.chosen_by != "user":
        caption += (
            f" Of {check.images} fresh images, {check.before} showed the group without it and {check.after} with it."
        )
    title = f"Measured at step {after.step}, weight {after.weight:g}"
    if (after.step, after.weight) != (card.step, card.weight):
        title += f", the nearest trial to your weight of {card.weight:g}"
    return Table(title, ["Attribute", "Group", "Without", "With", "Change (points)"], rows, caption)


def search_grid(card: DirectionCard, images: Sequence[Image.Image]) -> ImageGrid:
    """The paper's Figure 4, from one seed's image without the direction and then at each trial."""
    unpushed, *tried = map(Picture.of, images)
    rows: dict[str, list[list[Picture]]] = {}
    for trial, picture in zip(card.trials, tried, strict=True):
        rows.setdefault(f"Step {trial.step}", [[unpushed]]).append([picture])
    weights = dict.fromkeys(f"{trial.weight:g}" for trial in card.trials)
    return ImageGrid("One seed at each step and weight", ["0", *weights], list(rows.items()))
