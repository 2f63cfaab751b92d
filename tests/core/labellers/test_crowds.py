import numpy as np

from evenhand.core.perception.crowds import candidates, is_whole_figure, one_for_each_face
from evenhand.core.perception.people import Person, Sighting

LEFT, RIGHT, BOTH, SIZE = (0, 0, 0.5, 1), (0.5, 0, 1, 1), (0, 0, 1, 1), (512, 512)


def boxes(sure, faint=()):
    return sorted(candidates(np.array(sure, float), np.array(faint, float).reshape(-1, 4), SIZE))


def seen(head, visible=1.0):
    return Sighting(people=(Person(box=BOTH, head=head, prominence=1),), absent="", visible=visible)


def test_a_box_around_two_people_gives_way_to_theirs():
    assert boxes([BOTH, LEFT, RIGHT]) == boxes([BOTH], [LEFT, RIGHT]) == boxes([BOTH, LEFT], [RIGHT]) == [LEFT, RIGHT]


def test_a_person_in_front_of_two_small_ones_stays_and_a_faint_box_alone_is_nobody():
    behind = [(0, 0, 0.2, 0.3), (0.8, 0, 1, 0.3)]
    assert boxes([BOTH, *behind], [LEFT]) == sorted([BOTH, *behind])
    assert boxes([], [LEFT]) == []


def test_one_face_counts_once_and_a_lock_of_hair_not_at_all():
    hair = (0, 0.6, 0.1, 0.9)
    sightings = [seen((0, 0, 0.5, 0.5)), seen((0, 0, 1, 0.5)), seen(BOTH, visible=0.6)]
    assert one_for_each_face([BOTH, LEFT, hair], sightings) == [1]


def test_a_whole_figure_counts_even_turned_away_but_an_arm_at_the_edge_does_not():
    player, arm, hand = (0.1, 0.3, 0.25, 0.8), (0.9, 0.2, 1, 0.9), (0.4, 0.8, 0.7, 0.95)
    assert [is_whole_figure(box, SIZE) for box in (player, arm, hand)] == [True, False, False]
    faceless = seen((0, 0, 1, 0.3), visible=0.1)
    assert one_for_each_face([player, arm], [faceless.model_copy(update={"figure": 0.9}), faceless]) == [0]
