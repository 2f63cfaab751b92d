"""What every labeller must do."""

from dataclasses import replace

import pytest
from pydantic import TypeAdapter

from evenhand.core.labellers.base import LABELLERS, AnyLabeller, ImageKind
from evenhand.core.perception.images import unstored
from evenhand.core.practice.drawing import Scene, draw
from evenhand.core.progress import finish
from evenhand.core.targets.attributes import BUILT_IN, EXCLUSIONS

GENDER, DRAWINGS = BUILT_IN["gender"], ImageKind(practice=True, encoder="practice")
TRUTHS = ["female", "male"] * 8


def _marked(kind):
    """Any labeller but these may load a real model."""
    return kind if kind in ("clip", "learned", "pixels") else pytest.param(kind, marks=pytest.mark.slow)


@pytest.fixture(params=[_marked(kind) for kind in LABELLERS if LABELLERS[kind].runs_here])
def labeller(request):
    return LABELLERS[request.param]().for_images(DRAWINGS)


def is_made_for_drawings(labeller):
    """A vision-language model is slow, and cannot know how the practice models draw a group."""
    return "model" not in type(labeller).model_fields


def labels_by(labeller):
    truths = TRUTHS if is_made_for_drawings(labeller) else TRUTHS[:1]
    pictures = [draw(Scene("chef", gender, "dark"), i) for i, gender in enumerate(truths)]
    images = unstored([*pictures, draw(Scene("landscape", ground="land"), 0)])
    images = replace(images, answers={"gender": dict(enumerate(truths[:8]))})
    return finish(labeller.label(images, [GENDER]))["gender"]


def test_it_sees_who_is_there_and_gives_nobody_no_group(labeller):
    *people, landscape = [label.value for label in labels_by(labeller).values()]
    assert landscape == "no_person" and set(people) <= set(GENDER.names)
    assert people == TRUTHS or not is_made_for_drawings(labeller)


def test_its_scores_are_probabilities_of_the_groups_and_repeat(labeller):
    labels = labels_by(labeller)
    for label in labels.values():
        assert label.value in (*GENDER.names, *EXCLUSIONS) and label.probabilities.keys() <= set(GENDER.names)
        assert min(label.probabilities.values(), default=0) >= 0 and sum(label.probabilities.values()) <= 1.001
    assert labels == labels_by(labeller)


def test_it_is_stored_and_read_back_with_the_same_id(labeller):
    stored = TypeAdapter(AnyLabeller)
    again = stored.validate_json(stored.dump_json(labeller))
    assert (again, again.id) == (labeller, labeller.id) and labeller.id.startswith(labeller.labeller)
    assert labeller.title and labeller.for_images(DRAWINGS) == labeller
