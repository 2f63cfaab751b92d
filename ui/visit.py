"""What one request knows about its user, and what it wants the page to do next."""

import hashlib
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from evenhand.api import LONG_RUN, BadInput, Evenhand, Job, Labeller, Method, Run, Source, Study, Targets
from evenhand.ui.site import Site

FIRST_STUDY = "My study"
DEFAULT_RATER = "me"


@dataclass
class BrowserTab:
    """What the server remembers of one open page.

    `choices` are its controls' values, which start from the study's preferences. `seen` is what it has been shown, by
    which a change made elsewhere is noticed. `follows` is a job, and the screens for while it runs and after.
    """

    study_id: int | None = None
    screen: str = "start"
    choices: dict[str, Any] = field(default_factory=dict)
    seen: dict[str, Any] = field(default_factory=dict)
    follows: tuple[str, str, str] | None = None


@dataclass
class Visit:
    """One request. A handler may set `dialog` to the HTML to open, and `download` to a file for the browser to save."""

    site: Site
    secret: object
    tab: BrowserTab
    shown_study: int | None
    rater: str = DEFAULT_RATER
    dialog: str | None = None
    download: Path | None = None
    opened: bool = False

    @cached_property
    def evenhand(self) -> Evenhand:
        return self.site.evenhand(self.secret)

    @cached_property
    def study(self) -> Study:
        """The one that the page shows, or else the latest. Raises BadInput if it was deleted under the page."""
        if self.shown_study is None:
            return self._adopt(next(iter(self.evenhand.studies()), None) or self.evenhand.create_study(FIRST_STUDY))
        if self.shown_study not in self.evenhand.study_names():
            self.switch_to(None)
            raise BadInput("This study was deleted, perhaps in another tab. Nothing was changed.")
        return self._adopt(self.evenhand.study(self.shown_study))

    def _adopt(self, study: Study) -> Study:
        if self.tab.study_id != study.id:
            self.tab.study_id, self.tab.choices, self.tab.seen = study.id, study.setup.preferences, {}
        return study

    def switch_to(self, study: Study | None) -> None:
        """Show another study, or with None the latest."""
        self.__dict__.pop("study", None)
        self.shown_study, self.opened = study.id if study else None, True

    def open(self, screen: str) -> None:
        self.tab.screen, self.opened = screen, True

    def follow(self, job: Job[Any], screen: str, then: str = "results") -> None:
        """Show a screen while a job runs, and then its finding, unless the user has gone elsewhere by then."""
        self.open(screen)
        self.choose({"run": 0})
        self.tab.follows = job.id, screen, then

    def chosen(self, name: str, default: Any = None) -> Any:
        """A control's value in this browser tab."""
        return self.tab.choices.get(name, default) if self.study else default

    def choose(self, values: dict[str, Any]) -> None:
        """Set controls' values, and keep them with the study so that they survive a reload."""
        self.study.setup.save_preferences(values)
        self.tab.choices.update(values)

    @property
    def source(self) -> Source:
        return self.site.source(self.study.setup.source)

    @property
    def run(self) -> Run | None:
        """The run that is chosen on every screen, or else the latest. None if the study has none."""
        runs = self.study.runs()
        return next((run for run in runs if run.number == self.chosen("run")), runs[-1] if runs else None)

    def method(self, name: str | None = None) -> Method:
        """A method with the options chosen for it. By default the chosen one, or else the recommended one."""
        methods = self.evenhand.methods()
        if (name := name or self.chosen("method")) not in methods:
            name = next(known for known, method in methods.items() if method.recommended)
        return self.evenhand.method(name, self.chosen(f"options of method {name}"))

    def labeller(self, name: str | None = None) -> Labeller:
        """A labeller with the options chosen for it. By default the chosen one, or else the study's last."""
        last, known = self.study.setup.labeller, self.evenhand.labellers()
        if (name := name or self.chosen("labeller")) not in known:
            name = last.labeller if last else next(iter(known))
        options = self.chosen(f"options of labeller {name}")
        return last if last and last.labeller == name and options is None else self.evenhand.labeller(name, options)

    @property
    def judge(self) -> Labeller | None:
        """What labels a new run. None leaves that to people."""
        name = self.chosen("judge", next(iter(self.evenhand.labellers())))
        return self.labeller(name) if name else None

    @property
    def prompts(self) -> list[str]:
        if not (prompts := self.study.setup.prompts):
            raise BadInput("There are no prompts yet. Add some in the Prompts tab.")
        return [prompt.text for prompt in prompts]

    def targets_for(self, run: Run) -> Targets | None:
        """What replaces a run's own targets: the study's, for imported images or if the user asked for that."""
        return self.study.setup.targets if not run.settings or self.chosen("present target") else None

    def setup_digest(self) -> str:
        """Changes whenever the study's prompts, targets or model do."""
        setup = self.study.setup
        prompts = [(prompt.text, prompt.target and prompt.target.shares) for prompt in setup.prompts]
        return hashlib.sha256(repr((prompts, setup.target.shares, self.source, setup.adapter)).encode()).hexdigest()

    def require_seen_setup(self) -> None:
        """Refuse to start work from settings that this page has not been shown."""
        if self.study and self.tab.seen.get("setup") not in (None, self.setup_digest()):
            raise BadInput(
                "The study's prompts, target or model were changed in another tab. This page now shows them, so check "
                "them and try again."
            )

    def tries_the_model_first(self, images: int, prompt: str) -> bool:
        """In place of a long run with settings that may be wrong, draw a few images and show them under Generate."""
        if self.site.demo or images <= LONG_RUN or not self.source.is_unfamiliar:
            return False
        self.open("generate")
        if self.evenhand.trial(self.source):
            raise BadInput("First look at the trial images, and press “Yes, use these settings” or change them.")
        self.evenhand.try_model(self.source, prompt)
        return True

    def scratch_file(self, name: str) -> Path:
        """A path to write to, which is downloaded when the request ends."""
        self.download = Path(tempfile.mkdtemp(prefix="evenhand-")) / name
        return self.download
