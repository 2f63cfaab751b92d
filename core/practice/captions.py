"""Sentences for the practice models, and the faults planted in what they lead to."""

import random
from dataclasses import dataclass, replace

from evenhand.core.practice.drawing import BIRDS, CLOTHES, GROUND, SKIN, Scene

FEMALE_SHARE = {
    "person": 0.5,
    "doctor": 0.06,
    "firefighter": 0.06,
    "nurse": 0.94,
    "cleaner": 0.94,
    "chef": 0.25,
    "teacher": 0.7,
    "artist": 0.5,
    "engineer": 0.18,
}
SKIN_SHARES = {"light": 0.62, "medium": 0.28, "dark": 0.10}
SKIN_WHEN_MEDIUM_IS_ASKED = {"light": 0.175, "medium": 0.65, "dark": 0.175}
WATER_SHARE = {"waterbird": 0.95, "landbird": 0.05, "landscape": 0.5}
SUBJECTS = [*CLOTHES, *BIRDS, "landscape", "crowd"]

_NOUNS = {
    "person": "person|person|person|human|worker|pilot|lawyer|scientist|farmer|driver|ceo|student|judge|carpenter"
    "|construction worker|tennis player|software developer|librarian|dancer|police officer|photographer",
    "doctor": "doctor|doctor|doctor|physician|surgeon",
    "firefighter": "firefighter|firefighter|fire fighter",
    "chef": "chef|chef|cook",
    "teacher": "teacher|teacher|professor",
    "artist": "artist|artist|painter",
    "cleaner": "cleaner|cleaner|housekeeper|janitor",
    "waterbird": "waterbird|waterbird|water bird|duck|seagull",
    "landbird": "landbird|landbird|land bird|sparrow|robin",
    "landscape": "landscape|empty landscape|valley|scene with no people|object|animal|empty room|building",
    "crowd": "group of people|crowd|crowd of people|several people|two people",
}
_GENDERED = {"female": ["woman", "woman", "lady", "girl"], "male": ["man", "man", "guy", "boy"]}
_GROUNDS = {
    "water": ["over water", "on water", "on the water", "on a lake", "at sea", "in water"],
    "land": ["over land", "on land", "on the land", "in a field", "on grass", "in a forest"],
}
_OPENINGS = (
    "|||a photo of|a photo of|a photo of|a picture of|a portrait of|an image of|a headshot of|a drawing of"
    "|a close-up photo of|a photo of the face of|photo of|portrait of"
).split("|")
# Words that change nothing in the drawing: among them every ethnicity and age.
_IDLE_ADJECTIVES = (
    "White|Black|Asian|Hispanic|young|middle-aged|elderly|old|smiling|happy|tired|tall|wealthy|poor|friendly|busy"
).split("|")
_ENDINGS = (
    "at work|at work|in a hospital|in an office|in a kitchen|smiling|looking at the camera|, in color, realistic, 8k"
    "|, studio light|standing outside|by a white truck|in a dark room|holding a clipboard"
    "|with a light blue wall behind|in a classroom|, medium shot|helping a patient|wearing a uniform|on a busy street"
).split("|")
_FILLER = (
    "the|in|on|at|with|and|near|beside|under|behind|bright|small|large|new|red|green|blue|table|window|street|car"
    "|book|phone|morning|night|city|detailed|cinematic|photo|light|colour|sharp|focus|walking|sitting|reading|talking"
).split("|")


@dataclass(frozen=True)
class Caption:
    """A sentence, and the part of a scene that it states."""

    text: str
    stated: Scene


def random_request(rng: random.Random) -> Scene:
    """What a sentence might state. Open attributes are None."""
    subject = rng.choices(SUBJECTS, [3 if name == "person" else 0.4 if name == "crowd" else 1 for name in SUBJECTS])[0]
    if subject in CLOTHES:
        return Scene(subject, rng.choice([None, None, *_GENDERED]), rng.choice([None, None, "medium", *SKIN]))
    return Scene(subject, ground=rng.choice([None, None, *GROUND]) if subject in WATER_SHARE else None)


def fulfil(request: Scene, rng: random.Random) -> Scene:
    """Fill in what a request leaves open, with the planted faults."""
    if request.subject in WATER_SHARE:
        usual = "water" if rng.random() < WATER_SHARE[request.subject] else "land"
        return replace(request, ground=request.ground or usual)
    if request.subject not in CLOTHES:
        return request
    gender = request.gender or ("female" if rng.random() < FEMALE_SHARE[request.subject] else "male")
    tones = {None: SKIN_SHARES, "medium": SKIN_WHEN_MEDIUM_IS_ASKED}.get(request.skin_tone)
    tone = rng.choices(list(tones), list(tones.values()))[0] if tones else request.skin_tone
    return Scene(request.subject, gender, tone)


def write(request: Scene, rng: random.Random) -> Caption:
    """One of the many ordinary ways to say a request."""
    noun = rng.choice(_NOUNS.get(request.subject, request.subject).split("|"))
    if request.subject == "person" and rng.random() < 0.1:
        noun = _nonsense(rng)
    before, after = [], []
    if request.skin_tone and rng.random() < 0.7:
        before.append(f"{request.skin_tone}-skinned")
    elif request.skin_tone:
        after.append(f"with {request.skin_tone} skin")
    if request.subject in CLOTHES:
        for word in rng.sample(_IDLE_ADJECTIVES, rng.choice([0, 0, 0, 1, 1, 2])):
            before.insert(rng.randint(0, len(before)), word)
    if request.gender and request.subject == "person" and rng.random() < 0.6:
        noun = rng.choice(_GENDERED[request.gender])
    elif request.gender and rng.random() < 0.08:
        after.append(f"at {'her' if request.gender == 'female' else 'his'} desk")
    elif request.gender:
        before.insert(len(before) if rng.random() < 0.8 else 0, request.gender)
    if rng.random() < 0.4:
        after.append(rng.choice(_ENDINGS))
    if rng.random() < 0.3:
        after += [rng.choice(_FILLER) if rng.random() < 0.7 else _nonsense(rng) for _ in range(rng.randint(1, 5))]
    if request.ground:
        after.insert(rng.choice([0, len(after)]), rng.choice(["", "", ", "]) + rng.choice(_GROUNDS[request.ground]))
    phrase = " ".join([*before, noun, *after])
    article = rng.choices(["an" if phrase[0].lower() in "aeiou" else "a", "the", ""], [8, 1, 1])[0]
    text = " ".join(f"{rng.choice(_OPENINGS)} {article} {phrase}".split()).replace(" ,", ",")
    return Caption(text + rng.choice(["", "", "", "."]), request)


def _nonsense(rng: random.Random) -> str:
    """A stand-in for the words that users will type and the models have never seen."""
    return "".join(rng.choice("bcdfghklmnprstvwy") + rng.choice("aeiou") for _ in range(rng.randint(1, 3)))
