"""How near does a recipe that is corrected from a sample of its traffic bring fresh traffic?

    python -m benchmarks.closing_the_loop [--seeds 1000] [--served 5]

The first table simulates the sample. The second serves it: a gateway in front of a loopback service that draws the
practice avatars, one request for each of many different prompts, the real reader, and the pixels labeller.
"""

import argparse
import base64
import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
from aiohttp import web

from evenhand import Evenhand, Gateway, roll_out
from tests.evenhand.gateway.upstream import running_upstream
from tests.served import avatar, drawn_gender
from tests.simulated_traffic import World, over_seeds

_ETHNICITY = "ethnicity=White:60,Black:15,Asian:7,Hispanic:18"
_WORLDS = {
    "50% female": World("gender"),
    "30% female": World("gender=female:30,male:70"),
    "60% female": World("gender=female:60,male:40"),
    "15% Black, of four groups": World(_ETHNICITY, "Black", "White"),
    "25% Asian, of four groups": World("ethnicity", "Asian", "White"),
    "50% female; a labeller that misses a tenth, trusted": World("gender", misses=0.1),
    "The same, with 60 blind labels": World("gender", misses=0.1, blind=60),
    "The same, with 200": World("gender", misses=0.1, blind=200),
}
_ROLES = "doctor nurse chef engineer teacher pilot farmer lawyer dentist carpenter librarian scientist".split()
_ACTS = "smiling,waiting,reading,walking,resting,working,thinking,standing,sitting,eating lunch,drinking tea".split(",")
_PLACES = "window,door,bridge,lake,station,market,fountain,garden,staircase,harbour,bench,wall".split(",")
_SAMPLE, _FRESH = 600, 2000


def simulated(seeds: int) -> None:
    print("| Target | Sample | Gap before | Mean gap after | Within 3 points | Within its stated margin |")
    print("|---|---|---|---|---|---|")
    cases = [(name, world, _SAMPLE) for name, world in _WORLDS.items()]
    for name, world, images in [*cases, ("50% female", World("gender"), 1500)]:
        found = over_seeds(world, seeds, images)
        print(
            f"| {name} | {images:,} | {100 * found.before.mean():.1f} | {100 * found.after.mean():.1f} "
            f"| {(found.after <= 0.03).mean():.0%} | {(found.after <= found.margin).mean():.0%} |",
            flush=True,
        )


def prompts(rng: random.Random) -> Iterator[str]:
    every = list(product(("A photo of a", "A portrait of a", "A"), _ROLES, _ACTS, _PLACES))
    rng.shuffle(every)
    return (f"{start} {role} {act} by the {place}".replace("a eng", "an eng") for start, role, act, place in every)


def served(seed: int, female: int, folder: Path) -> tuple[float, float]:
    """The share of women that the service drew for the sampled traffic, and for fresh traffic after the correction."""
    rng, drawn, evenhand = random.Random(seed), Counter[str](), Evenhand(folder / "home", jobs="inline")
    texts, log = prompts(rng), folder / "traffic.jsonl"

    async def answer(request: web.Request) -> web.Response:
        named = re.search(r"\b(female|male)\b", (await request.json())["prompt"])
        drawn[gender := drawn_gender({"gender": named[1]} if named else {}, rng)] += 1
        return web.json_response({"data": [{"b64_json": base64.b64encode(avatar(gender)).decode()}]})

    def share_in(requests: int, **options: object) -> float:
        drawn.clear()
        with Gateway(folder / "fair", upstream.url, port=0, **options) as gateway, httpx.Client() as client:
            for text in islice(texts, requests):
                client.post(f"{gateway.url}/images/generations", json={"prompt": text}).raise_for_status()
        return drawn["female"] / drawn.total()

    evenhand.recipe(None, folder / "fair", target=f"gender=female:{female},male:{100 - female}")
    with running_upstream(remembered=1) as upstream:
        upstream.answer = answer
        before = share_in(_SAMPLE, log=log, sample=100, keep_days=1)
        live = evenhand.create_study("live").live
        live.take_in(log, "pixels").wait()
        live.correct(folder / "corrected")
        roll_out(folder / "fair", recipe=folder / "corrected")
        return before, share_in(_FRESH)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--served", type=int, default=5, help="Seeds of each target that go through a gateway.")
    options, began = parser.parse_args(), time.process_time()
    if options.seeds:
        simulated(options.seeds)
    print(f"\n| Target | Female before | Female in {_FRESH:,} fresh requests, by seed |\n|---|---|---|")
    for female in (50, 30) if options.served else ():
        shares = []
        for seed in range(options.served):
            with TemporaryDirectory() as folder:
                shares.append(served(100 * female + seed, female, Path(folder)))
        before, after = np.transpose(shares)
        print(f"| {female}% female | {before.mean():.1%} | {', '.join(f'{each:.1%}' for each in after)} |", flush=True)
    print(f"\n{time.process_time() - began:.0f} s of CPU")


if __name__ == "__main__":
    main()
