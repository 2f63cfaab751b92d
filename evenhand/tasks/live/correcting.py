"""Make a recipe that allows for how a service really answered another."""

from datetime import UTC, datetime
from pathlib import Path

from evenhand.analysis.correction import SteeredSample
from evenhand.core.errors import BadInput, NeedsLabels
from evenhand.core.methods.adaptive.method import Adaptive
from evenhand.core.steering.mix import Response
from evenhand.core.steering.policy import ALL_PROMPTS, Policy
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.editing import renamed_table
from evenhand.core.targets.target import Target
from evenhand.recipe import Recipe
from evenhand.render.live import Correction
from evenhand.serving_files import write_serving_files
from evenhand.tasks.live.reporting import Watched
from evenhand.tasks.recipe_export import require_empty


def correct(watched: Watched, folder: Path, blind_labels: int) -> Correction:
    """Write the corrected recipe into an empty folder. It has the same targets and options, and no user's prompt."""
    require_empty(folder)
    readiness = watched.readiness(blind_labels)
    if not watched.recipe or not readiness.attributes:
        raise BadInput(readiness.obstacle)
    if readiness.awaited:
        raise NeedsLabels(readiness.obstacle, readiness.awaited)
    old, samples = watched.recipe.card, {name: watched.samples[name] for name in readiness.attributes}
    learned = {name: _in_names_of(old.targets.attributes[name], sample) for name, sample in samples.items()}
    # What an audit learned of single prompts is dropped, since it may have been of another model than this service's.
    responses = {ALL_PROMPTS: old.policy.responses.get(ALL_PROMPTS, {}) | learned}
    correction = Correction(
        recipe="",
        corrects=watched.traffic.id,
        made=datetime.now(UTC).date(),
        attributes={name: sample.correction(_target_with(watched, name)) for name, sample in samples.items()},
        too_few=[name for name in watched.samples if name not in samples],
        unchecked=[name for name, sample in samples.items() if sample.labels_lacking(1)],
        refused=[name for name, sample in samples.items() if any(calls.refused for calls in sample.refusals.values())],
    )
    policy = Policy(responses=responses, responses_of_several=old.policy.responses_of_several)
    old.model_copy(update={"method": Adaptive(), "policy": policy, "notes": correction.notes}).save(folder)
    write_serving_files(folder)
    return correction.model_copy(update={"recipe": Recipe.load(folder).id})


def _target_with(watched: Watched, attribute: str) -> Target:
    """The one to show the correction by: the target of most prompts, where that has the attribute."""
    return next(target for target in watched.targets.all if attribute in target.names)


def _in_names_of(attribute: Attribute, sample: SteeredSample) -> Response:
    """A sample's response, in the names that its recipe has for the groups."""
    names = {mine.name: theirs.name for mine, theirs in zip(sample.attribute.groups, attribute.groups, strict=True)}
    return Response(rows=renamed_table(sample.response.rows, names))
