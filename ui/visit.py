"""What one request knows about its user, and what it wants the page to do next."""

import hashlib
import re
import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from evenhand.api import (
    BadInput,
    Evenhand,
    Forecast,
    Job,
    Labeller,
    Method,
    Run,
    Source,
    Study,
    Targets,
    choices,
    screens,
)
from evenhand.ui.site import Site
from evenhand.ui.state import LATEST, BrowserTab, Choices, Following, Pending, ScreenName, Shown, StudyView

FIRST_STUDY = "My study"


class Visit:
    """One request.

    Attributes:
        rater: The name that this browser labels under. It is empty until the user has given one.
        form: The values of the form that was sent, by name.
        dialog: Set to the HTML of a dialog to open.
        download: A file for the browser to save: see `scratch_file`.
        changed: Set by an action that changes what is stored although it leaves a dialog open.
        opened: Set to have the screen drawn as when it is opened, with its controls put back to what is stored.
    """

    def __init__(self, site: Site, secret: object, tab: BrowserTab, rater: str = "") -> None:
        self.site, self.secret, self.tab, self.rater = site, secret, tab, rater
        self.form: Mapping[str, str] = {}
        self.dialog: str | None = None
        self.download: Path | None = None
        self.changed = self.opened = False
        self._view = tab.view

    @cached_property
    def evenhand(self) -> Evenhand:
        return self.site.evenhand(self.secret)

    @cached_property
    def study(self) -> Study:
        """The one that the page shows, or else the latest. Raises BadInput if it was deleted under the page."""
        if self._view.study_id is None:
            latest = next(iter(self.evenhand.studies()), None) or self.evenhand.create_study(FIRST_STUDY)
            self._view.study_id = latest.id
        if self._view.study_id not in screens.study_names(self.evenhand):
            self.switch_to(None)
            raise BadInput("This study was deleted, perhaps in another tab. Nothing was changed.")
        return self.evenhand.study(self._view.study_id)

    @property
    def choices(self) -> Choices:
        study = self.study
        if self._view.choices is None:
            self._view.choices = screens.preferences(study)
        return Choices(self.site, study, self._view.choices)

    @property
    def seen(self) -> Shown:
        return self._view.seen

    @property
    def pending(self) -> Pending:
        return self._view.pending

    def switch_to(self, study_id: int | None) -> None:
        """Show another study, or with None the latest."""
        self.tab.view = StudyView(study_id)
        self.catch_up()

    @property
    def outdated(self) -> bool:
        """Whether another request has turned the page to another study since this one began."""
        return self._view is not self.tab.view

    def catch_up(self) -> None:
        """From here on, be about the study that the page now shows."""
        if self.outdated:
            vars(self).pop("study", None)
            self._view, self.opened = self.tab.view, True

    def open(self, screen: ScreenName) -> None:
        self.tab.screen, self.opened = screen, True

    def follow(self, job: Job[Any], screen: ScreenName, then: ScreenName = "results") -> None:
        """Show a screen while a job runs, and then its finding, unless the user has gone elsewhere by then."""
        self.open(screen)
        self.choices.run = LATEST
        self._view.following = Following(job.id, screen, then)

    @property
    def source(self) -> Source:
        return self.site.source(self.study.setup.source)

    @property
    def run(self) -> Run | None:
        """The run that is chosen on every screen, or else the latest. None if the study has none."""
        runs = self.study.runs()
        chosen = next((run for run in runs if run.number == self.choices.run), None)
        return chosen or (self.study.run() if runs else None)

    @property
    def required_run(self) -> Run:
        """That run. Raises BadInput if the study has none."""
        return self.run or self.study.run()

    @property
    def methods(self) -> dict[str, Method]:
        """Those that the site offers, with their default options."""
        return {name: method for name, method in choices.methods().items() if self._is_offered(method)}

    def _is_offered(self, method: Method) -> bool:
        return self.site.offers(method, self.source, self.study)

    def method(self, name: str | None = None) -> Method:
        """A method with the options chosen for it. By default the chosen one, or else the recommended one."""
        methods = choices.methods()
        if (name := name or self.choices.method) not in methods or not self._is_offered(methods[name]):
            name = next(known for known, method in methods.items() if method.recommended)
        return choices.method(name, self.choices.get(Choices.options_of("method", name)))

    def labeller(self, name: str | None = None) -> Labeller:
        """The study's labeller, or another kind with the options that it last had. By default the kind chosen."""
        own, known = self.study.setup.labeller, choices.labellers()
        if (name := name or self.choices.labeller) not in known:
            name = own.labeller if own else next(iter(known))
        if own and own.labeller == name:
            return own
        return choices.labeller(name, self.choices.get(Choices.options_of("labeller", name)))

    @property
    def judge(self) -> Labeller | None:
        """What labels new images. None leaves that to people."""
        setup = self.study.setup
        if not setup.label_by_machine:
            return None
        return (
            setup.labeller
            if setup.labeller and not setup.labeller.learns
            else self.labeller(next(iter(choices.labellers())))
        )

    @property
    def prompts(self) -> list[str]:
        if not (prompts := self.study.setup.prompts):
            raise BadInput("There are no prompts yet. Add some in the Prompts tab.")
        return [prompt.text for prompt in prompts]

    def targets_for(self, run: Run) -> Targets | None:
        """For imported images in a study whose target was never set, the default that the sidebar shows."""
        return None if run.settings or run.targets.target else self.study.setup.targets

    def setup_digest(self) -> str:
        """Changes whenever the study's prompts, targets or model do."""
        setup = self.study.setup
        prompts = [(prompt.text, prompt.target and prompt.target.shares) for prompt in setup.prompts]
        return hashlib.sha256(repr((prompts, setup.target.shares, self.source, setup.adapter)).encode()).hexdigest()

    def require_seen_setup(self) -> None:
        """Refuse to start work from settings that this page has not been shown."""
        if self.seen.setup not in (None, self.setup_digest()):
            raise BadInput(
                "The study's prompts, target or model were changed in another tab. This page now shows them, so check "
                "them and try again."
            )

    def tries_the_model_first(self, forecast: Forecast, prompt: str) -> bool:
        """In place of a long run with settings that may be wrong, draw a few images and show them under Generate."""
        if not forecast.needs_trial:
            return False
        self.open("generate")
        if self.study.trial(self.source):
            raise BadInput("First look at the trial images, and press “Yes, use these settings” or change them.")
        self.study.try_model(self.source, prompt)
        return True

    def study_file(self, ending: str) -> Path:
        """A `scratch_file` that is named after the study."""
        stem = re.sub(r"\W+", "-", self.study.name).strip("-")[:60] or "study"
        return self.scratch_file(stem + ending)

    def scratch_file(self, name: str) -> Path:
        """A path to write to, which is downloaded when the request ends."""
        self.download = Path(tempfile.mkdtemp(prefix="evenhand-")) / name
        return self.download
