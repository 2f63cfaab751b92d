"""Traffic for tests: a gateway's files as it would write them, from a service that draws the practice avatars."""

import io
import random
import time
from datetime import UTC, datetime
from functools import cache
from itertools import count

from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.practice.drawing import Scene, draw
from evenhand.core.prompts.reading import Reading
from evenhand.core.targets.target import Targets
from evenhand.gateway import records
from evenhand.gateway.records import LoggedImage, LogLine, SampleRecord
from evenhand.recipe import Recipe, RecipeCard

DAY = 86400
_numbers = count()


class KnownRecipe(Recipe):
    """Reads the prompts of `new_prompt` with no model."""

    def read_all(self, texts):
        return {text: reading_of(text) for text in texts}


def new_prompt(subject="doctor"):
    """One that has never been seen."""
    return f"A {subject} in secret ward {next(_numbers)}"


def reading_of(text):
    if "landscape" in text:
        return Reading(reason="no_person")
    return Reading(slot=2, stated=("gender",) if "female" in text else ())


def recipe_for(target="gender", nurses=None):
    own = {"A nurse": parse_target(nurses)} if nurses else {}
    targets = Targets(target=parse_target(target), prompt_targets=own)
    return KnownRecipe(RecipeCard(targets=targets, readings={text: reading_of(text) for text in own}))


@cache
def avatar(gender, skin="dark", seed=0):
    draw(Scene("doctor", gender, skin), seed).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def drawn_gender(asked, rng, obeys=0.7):
    """A service that draws a woman for so many of the requests for one, and for a fifth of those for nobody."""
    chance = {"female": obeys, "male": 0, None: 0.2}[asked.get("gender")]
    return "female" if rng.random() < chance else "male"


def serve(log, recipe, requests, *, seed=0, rollout=1, obeys=0.7, subject="doctor", refuses=0, ago=0, keep=DAY, n=1):
    """Log and sample so many requests, each with a prompt of its own. Returns the prompts."""
    rng, folder, prompts = random.Random(f"{seed} {subject} {requests} {ago}"), records.sample_folder(log), []
    folder.mkdir(parents=True, exist_ok=True)
    recipe.card.save(records.recipe_folder(log, recipe.id))
    with log.open("a") as file:
        for i in range(requests):
            prompts.append(prompt := f"A {subject} in secret ward {rng.getrandbits(40)}")
            plans, steered = recipe.plan(prompt, n, seed), rng.random() < rollout
            asked = [plan.asked if steered else {} for plan in plans]
            refused = [own.get("gender") == "female" and rng.random() < refuses for own in asked]
            expires = datetime.fromtimestamp(time.time() + keep, UTC)
            line = LogLine(
                time=datetime.fromtimestamp(time.time() - ago, UTC),
                recipe=recipe.id,
                name="default",
                arm="rollout" if steered else "baseline",
                reason=plans[0].reason,
                kept=plans[0].kept,
                images=[
                    LoggedImage(
                        outcome="refused" if no else "delivered", asked=own, would_ask={} if steered else p.asked
                    )
                    for p, own, no in zip(plans, asked, refused, strict=True)
                ],
                sample=(name := records.new_sample_name(expires)),
            )
            files = [None if no else f"{name}-{place}.png" for place, no in enumerate(refused)]
            for image, own in zip(files, asked, strict=True):
                if image:
                    (folder / image).write_bytes(avatar(drawn_gender(own, rng, obeys), seed=i % 4))
            sent = [plan.sent if steered else prompt for plan in plans]
            record = SampleRecord(line=line, expires=expires, prompt=prompt, sent=sent, files=files)
            (folder / f"{name}.json").write_text(record.model_dump_json())
            file.write(line.model_dump_json() + "\n")
    return prompts
