"""Let the careless user loose for a while: python -m tests.careless MINUTES [FIRST_SEED]

It prints each kind of failure once, with its seed and its steps, and exits with 1 if there was any.
"""

import sys
import time
import traceback
from collections import Counter

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.careless.user import CarelessUser

SETTINGS = settings(
    max_examples=2,
    stateful_step_count=40,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
    deadline=None,
    database=None,
)
steps = 0


class Counted(CarelessUser):
    def step(self, side, **allowed):
        global steps
        steps += 1
        return super().step(side, **allowed)


end, number = time.monotonic() + 60 * float(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
failures = Counter()
while time.monotonic() < end:
    try:
        run_state_machine_as_test(seed(number)(lambda: Counted()), settings=SETTINGS)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        failures[kind := f"{type(error).__name__} at {place.name}:{place.lineno}: {str(error)[:60]}"] += 1
        if failures[kind] == 1:
            print(f"Seed {number}", *traceback.format_exception(error), sep="\n", flush=True)
    number += 1
print(f"{steps:,} steps up to seed {number}. Failures: {dict(failures) or 'none'}")
sys.exit(bool(failures))
