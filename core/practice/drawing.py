"""The avatars and birds that the practice models learn to draw.

Gender is drawn as hair length alone: a convention that a few pixels can carry, not a claim about people.
"""

import random
from dataclasses import dataclass

from PIL import Image, ImageDraw

SIZE = 64
_OVERSAMPLING = 3

Colour = tuple[int, int, int]
SKIN: dict[str, Colour] = {"light": (250, 218, 194), "medium": (204, 146, 84), "dark": (120, 76, 56)}
GROUND: dict[str, Colour] = {"water": (36, 104, 200), "land": (84, 160, 60)}
SKY: Colour = (196, 226, 250)
_HAIR: list[Colour] = [(28, 24, 30), (60, 36, 28), (84, 34, 22)]
_WHITE: Colour = (250, 250, 250)
_INK: Colour = (24, 22, 28)
_RED: Colour = (214, 40, 44)
_YELLOW: Colour = (250, 200, 36)
CLOTHES: dict[str, Colour] = {
    "person": (112, 122, 146),
    "doctor": _WHITE,
    "nurse": (44, 170, 176),
    "firefighter": (196, 150, 40),
    "chef": (226, 226, 220),
    "teacher": (52, 116, 72),
    "artist": (144, 76, 170),
    "cleaner": (60, 110, 214),
    "engineer": (244, 120, 28),
}
BIRDS: dict[str, Colour] = {"waterbird": _WHITE, "landbird": (196, 70, 40)}


@dataclass(frozen=True)
class Scene:
    """What is drawn: a role from CLOTHES, a bird from BIRDS, "landscape" or "crowd"."""

    subject: str
    gender: str | None = None
    skin_tone: str | None = None
    ground: str | None = None


class _Pen:
    """Draws in picture coordinates, shifted, on an oversampled canvas."""

    def __init__(self, image: Image.Image, dx: float = 0, dy: float = 0, scale: float = 1) -> None:
        self._draw = ImageDraw.Draw(image)
        self._shift, self._scale = (dx, dy), scale

    def _place(self, points: tuple[float, ...]) -> list[float]:
        return [(value * self._scale + self._shift[i % 2]) * _OVERSAMPLING for i, value in enumerate(points)]

    def oval(self, colour: Colour, *box: float) -> None:
        self._draw.ellipse(self._place(box), fill=colour)

    def box(self, colour: Colour, *box: float, radius: float = 0) -> None:
        self._draw.rounded_rectangle(self._place(box), radius * _OVERSAMPLING * self._scale, fill=colour)

    def dome(self, colour: Colour, *box: float) -> None:
        self._draw.pieslice(self._place(box), 180, 360, fill=colour)

    def shape(self, colour: Colour, *points: float) -> None:
        self._draw.polygon(self._place(points), fill=colour)


def draw(scene: Scene, seed: int) -> Image.Image:
    """Draw a scene. The seed sets everything that the scene leaves open, such as position and background."""
    rng = random.Random(seed)
    wall = (rng.randint(176, 216), rng.randint(204, 232), rng.randint(208, 240))
    image = Image.new("RGB", (SIZE * _OVERSAMPLING,) * 2, SKY if scene.ground else wall)
    if scene.ground:
        _Pen(image).box(GROUND[scene.ground], 0, 42 + rng.uniform(-2, 2), SIZE, SIZE)
        if scene.subject in BIRDS:
            _bird(_Pen(image, rng.uniform(-3, 3), rng.uniform(-2, 2)), scene.subject)
    elif scene.subject == "crowd":
        for dx in (-4, 30):
            member = Scene("person", rng.choice(["female", "male"]), rng.choice(list(SKIN)))
            _person(_Pen(image, dx, 26, 0.6), member, rng.choice(_HAIR))
    else:
        _person(_Pen(image, rng.uniform(-1.5, 1.5), rng.uniform(-1, 1)), scene, rng.choice(_HAIR))
    return image.resize((SIZE, SIZE), Image.Resampling.BOX)


def _bird(pen: _Pen, kind: str) -> None:
    feathers = BIRDS[kind]
    pen.shape(feathers, 8, 22, 22, 28, 18, 35)
    pen.oval(feathers, 16, 24, 44, 40)
    pen.oval((120, 124, 136) if kind == "waterbird" else (96, 44, 30), 20, 27, 35, 35)
    top = 8 if kind == "waterbird" else 16
    pen.box(feathers, 37, top + 5, 43, 32, radius=2)
    pen.oval(feathers, 36, top, 48, top + 11)
    pen.shape(_YELLOW, 47, top + 3, 55, top + 6, 47, top + 8)
    pen.oval(_INK, 42, top + 3, 45, top + 6)


def _person(pen: _Pen, scene: Scene, hair: Colour) -> None:
    skin = SKIN[str(scene.skin_tone)]
    if scene.gender == "female":
        pen.box(hair, 12, 11, 52, 52, radius=13)
    pen.box(CLOTHES[scene.subject], 10, 49, 54, 76, radius=10)
    pen.box(skin, 27, 42, 37, 52, radius=3)
    pen.oval(hair, 18, 10, 46, 32)
    pen.oval(skin, 20, 17, 44, 46)
    for x in (25, 35.5):
        pen.oval(_INK, x, 26, x + 3.5, 30.5)
    pen.oval(_INK, 27.5, 36.5, 36.5, 42)
    pen.oval(skin, 26.5, 34, 37.5, 40.2)
    _tools_of_the_trade(pen, scene.subject)


def _tools_of_the_trade(pen: _Pen, role: str) -> None:
    match role:
        case "doctor":
            pen.box((70, 140, 200), 28, 53, 36, 64)
            pen.box(_RED, 40, 56, 49, 59)
            pen.box(_RED, 43, 53, 46, 62)
        case "nurse":
            pen.box(_WHITE, 22, 5, 42, 15, radius=2)
            pen.box(_RED, 28, 9, 36, 11.5)
            pen.box(_RED, 30.7, 6.5, 33.3, 14)
        case "firefighter" | "engineer":
            helmet = _RED if role == "firefighter" else _YELLOW
            pen.dome(helmet, 18, 4, 46, 32)
            pen.box(helmet, 14, 16, 50, 20, radius=2)
            pen.box(_WHITE, 11, 57, 53, 60)
        case "chef":
            pen.box(_WHITE, 22, 8, 42, 18)
            pen.box(_WHITE, 17, 1, 47, 11, radius=5)
            pen.shape(_RED, 25, 51, 39, 51, 32, 59)
        case "teacher":
            pen.box(_RED, 36, 53, 52, 64)
            pen.box(_WHITE, 39, 56, 49, 59)
        case "artist":
            pen.oval(_RED, 15, 6, 44, 17)
            pen.oval(_YELLOW, 16, 55, 25, 62)
        case "cleaner":
            pen.box(_YELLOW, 23, 54, 41, 64)
            pen.box((130, 90, 50), 57, 24, 60, 64)
