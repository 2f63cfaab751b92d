"""Every kind of job, by the name under which jobs are stored. Renaming one needs a migration."""

from evenhand.auditing import Audit
from evenhand.comparing import Compare, TimeModels
from evenhand.directions import LearnDirection
from evenhand.explaining import Explain
from evenhand.importing import ImportImages
from evenhand.labelling import LabelStudy
from evenhand.task import Task
from evenhand.training_prompts import DraftPrompts
from evenhand.tuning import Tune

TASKS: dict[str, type[Task]] = {
    kind.__name__: kind
    for kind in (Audit, Compare, DraftPrompts, Explain, ImportImages, LabelStudy, LearnDirection, TimeModels, Tune)
}
