from hypothesis import HealthCheck, Phase, settings

from tests.careless.user import CarelessUser

TestCarelessUser = CarelessUser.TestCase
TestCarelessUser.settings = settings(
    max_examples=5, stateful_step_count=20, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
