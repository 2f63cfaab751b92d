"""View state: what the user has chosen on each screen, and what the server remembers of one open page.

None of it changes a report. Whatever does that belongs to the study's setup.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeVar, overload

from evenhand.api import (
    Attribute,
    Criterion,
    Evenhand,
    LabelMode,
    Source,
    Study,
    Target,
    choices,
    files,
    hosting,
    screens,
)
from evenhand.ui.site import Site

if TYPE_CHECKING:
    from evenhand.api.start_screen import DatasetPreview

T = TypeVar("T")
ScreenName = Literal[
    "start",
    "targets",
    "prompts",
    "generate",
    "label",
    "results",
    "stereotypes",
    "runs",
    "compare",
    "understand",
    "fine-tune",
    "lora",
    "training-prompts",
    "directions",
    "papers",
    "live",
]
Compared = Literal["runs", "methods"]
LATEST = 0  # in place of a run's number
ITS_BASELINE, NO_RUN = 0, -1  # likewise, for the run that is shown beside another


class Choice(Generic[T]):
    """One field of `Choices`. Its default is a value, or a function of the site."""

    def __init__(self, default: T | Callable[[Site], T], key: str = "") -> None:
        self._default, self.key = default, key

    def __set_name__(self, owner: type, name: str) -> None:
        self.key = self.key or name.replace("_", " ")

    def default(self, site: Site) -> T:
        return self._default(site) if callable(self._default) else self._default

    @overload
    def __get__(self, choices: None, owner: type) -> Self: ...
    @overload
    def __get__(self, choices: "Choices", owner: type) -> T: ...
    def __get__(self, choices: "Choices | None", owner: type) -> "Self | T":
        return self if choices is None else choices.get(self)

    def __set__(self, choices: "Choices", value: T) -> None:
        choices.set(self, value)


class PageNumber(Choice[int]):
    """Which page of a list is shown."""

    def __init__(self) -> None:
        super().__init__(1)


def _first_steering_methods(_: Site) -> list[str]:
    return [name for name, method in choices.methods().items() if method.steers][:2]


class Choices:
    """The values of one page's controls. Setting one also keeps it with the study, so that it survives a reload.

    `visit.choices.run` is a value, and `Choices.run` names the field, as `Screen.control` wants it.
    """

    __slots__ = ("_site", "_study", "_values")

    # On several screens
    run = Choice[int](LATEST)
    attribute = Choice[str | None](None)
    method = Choice[str | None](None)
    seed = Choice[int](0)
    # Start and Targets
    importing = Choice[bool](False)
    target_was_set = Choice[bool](False)
    table = Choice[str | None](None)
    table_column = Choice[str | None](None)
    table_headings = Choice[dict[str, str] | None](None)
    # Prompts
    prompts_search = Choice[str]("")
    prompts_page = PageNumber()
    previewing = Choice[bool](False)
    # Generate
    n = Choice[int | None](lambda site: 16 if site.demo else 100)
    baseline = Choice[bool](True)
    until_settled = Choice[bool](True)
    images_search = Choice[str]("")
    perceived = Choice[str | None](None)
    asked = Choice[str | None](None)
    only = Choice[str]("All images")
    images_page = PageNumber()
    # Label
    unit = Choice[Literal["Each person", "Whole images"]]("Each person")
    mode = Choice[LabelMode]("blind")
    labeller = Choice[str | None](None)
    # Results
    results_search = Choice[str]("")
    results_page = PageNumber()
    beside = Choice[int](ITS_BASELINE)
    # Stereotypes and Runs
    attribute_to_split_by = Choice[str | None](None)
    stereotypes_page = PageNumber()
    runs_page = PageNumber()
    # Compare
    compared = Choice[Compared | None](None)
    runs_to_compare = Choice[list[str] | None](None)
    baseline_to_compare = Choice[str]("")
    target_to_compare_by = Choice[str]("")
    margin = Choice[str]("", key="margin to rule out")
    comparison_page = PageNumber()
    methods = Choice[list[str]](_first_steering_methods)
    n_to_compare = Choice[int | None](lambda site: 8 if site.demo else 100)
    measure = Choice[str]("match")
    # Understand
    concept = Choice[str]("A photo of a doctor")
    concept_words = Choice[str](lambda _: "\n".join(files.default_concept_words()))
    detector = Choice[str](hosting.DETR)
    n_to_explain = Choice[int | None](32)
    explanation = Choice[int | None](None)
    # Rewriter and LoRA
    way_of_tuning = Choice[Literal["proportional", "direct"]]("proportional")
    tuning_options = Choice[Mapping[str, Any]]({})
    tuning_run = Choice[str | None](None)
    round = Choice[int | None](None)
    overlaid = Choice[list[str] | None](None)
    lora_run = Choice[int | None](None)
    n_to_judge_a_lora = Choice[int | None](100)
    # Training prompts
    training_examples = Choice[str]("")
    drafts_wanted = Choice[int | None](20)
    writer = Choice[str](hosting.SMOLLM)
    drafts_reviewed = Choice[list[str] | None](None)
    training_page = PageNumber()
    # Live
    live_recipe = Choice[str]("")
    live_days = Choice[int](0)
    live_attribute = Choice[str | None](None)
    # Directions
    group_to_push = Choice[str]("gender=female", key="direction's group")
    neutral = Choice[str]("a photo of a man")
    toward = Choice[str]("a photo of a woman")
    n_to_learn_from = Choice[int | None](50)
    criterion = Choice[Criterion]("clip")
    search_prompts = Choice[str]("")
    direction = Choice[str | None](None)
    tried_on = Choice[str]("A photo of a doctor")

    def __init__(self, site: Site, study: Study, values: dict[str, Any]) -> None:
        self._site, self._study, self._values = site, study, values

    @staticmethod
    def options_of(kind: Literal["method", "labeller"], name: str) -> Choice[dict[str, Any] | None]:
        """The field that holds one method's or labeller's options."""
        return Choice(None, key=f"options of {kind} {name}")

    def get(self, choice: Choice[T]) -> T:
        return self._values[choice.key] if choice.key in self._values else choice.default(self._site)

    def set(self, choice: Choice[T], value: T) -> None:
        screens.save_preferences(self._study, {choice.key: value})
        self._values[choice.key] = value

    def go_to_first_pages(self) -> None:
        for page in PAGE_NUMBERS.values():
            if self.get(page) != 1:
                self.set(page, 1)


PAGE_NUMBERS = {each.key: each for each in vars(Choices).values() if isinstance(each, PageNumber)}


@dataclass
class Shown:
    """What a page has been shown, by which a change is noticed. None is nothing yet."""

    setup: str | None = None
    target: Target | None = None
    job: str | None = None
    jobs: list[str] | None = None
    progress: list[tuple[str, int]] | None = None
    labelling: tuple[int, bool, Attribute, str, LabelMode] | None = None
    direction: tuple[str, list[tuple[str, str]], Source, Criterion] | None = None


@dataclass
class Pending:
    """Uploads that a dialog is asking about. They stay on the server, since a page must not name a path."""

    images: tuple[str | Sequence[str], dict[str, Any]] | None = None
    dataset: "DatasetPreview | None" = None
    # What to try again once these questions are answered, and with which options.
    questions: tuple[Callable[[Any, dict[str, Any]], None], dict[str, Any], list[Any]] | None = None
    table: str | None = None
    archive: str | None = None


@dataclass(frozen=True)
class Following:
    """A job, the screen that is shown while it runs, and the one to open when it is done."""

    job: str
    screen: ScreenName
    then: ScreenName


@dataclass
class StudyView:
    """One page's view of one study. `study_id` is None until the latest study is looked up."""

    study_id: int | None = None
    choices: dict[str, Any] | None = None
    seen: Shown = field(default_factory=Shown)
    pending: Pending = field(default_factory=Pending)
    following: Following | None = None


@dataclass
class BrowserTab:
    """What the server remembers of one open page. It has no `workspace` if this server never saw the page load."""

    workspace: Evenhand | None = None
    view: StudyView = field(default_factory=StudyView)
    screen: ScreenName = "start"
    agreement_is_open: bool = False
