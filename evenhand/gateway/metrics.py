"""A gateway's counts, in Prometheus's form. No label's value comes from a client."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from evenhand.gateway.records import LogLine

_RECIPE = ("name", "recipe")


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"evenhand_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"evenhand_{name}", meaning, labels, registry=registry)

        self.replies = counter("replies", "Replies, by route and status.", "route", "status")
        self.dropped = counter("dropped_records", "Log lines and samples that could not be written.", "kind")
        self.in_flight = gauge("in_flight", "Requests that are being answered.")
        self.rollout = gauge("rollout_percent", "How much of a recipe's traffic is steered.", *_RECIPE)
        self.problems = gauge("problems", "How many problems the health route lists.")
        self.planning = Histogram(
            "evenhand_planning_seconds", "Time spent reading and planning a prompt.", registry=registry
        )
        self._requests = counter(
            "requests", "Requests for images or a plan, by why they are left alone.", *_RECIPE, "arm", "reason"
        )
        self._images = counter("images", "Images, by what became of them.", *_RECIPE, "arm", "outcome")
        self._groups = counter(
            "groups", "Images, by the group planned for them.", *_RECIPE, "arm", "attribute", "group", "outcome"
        )

    def count(self, line: LogLine) -> None:
        whose = (line.name, line.recipe, line.arm)
        self._requests.labels(*whose, line.reason or "none").inc()
        for image in line.images:
            self._images.labels(*whose, image.outcome).inc()
            for attribute, group in (image.asked or image.would_ask).items():
                self._groups.labels(*whose, attribute, group, image.outcome).inc()
