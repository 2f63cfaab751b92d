"""Bring images made elsewhere into a study: from a folder, from a dataset, or the real example."""

from evenhand.tasks.importing.folders import ImportImages, ImportPreview, preview
from evenhand.tasks.importing.matching import DEFAULT_RUN
from evenhand.tasks.importing.storing import Imported
from evenhand.tasks.importing.uploads import staged

__all__ = ["DEFAULT_RUN", "ImportImages", "ImportPreview", "Imported", "preview", "staged"]
