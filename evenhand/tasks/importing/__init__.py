"""Bring images made elsewhere into a study: from a folder, from a dataset, or the real example."""

from evenhand.tasks.importing.datasets import ImportDataset
from evenhand.tasks.importing.example import ImportExample
from evenhand.tasks.importing.folders import ImportImages, ImportPreview, preview
from evenhand.tasks.importing.matching import DEFAULT_RUN
from evenhand.tasks.importing.storing import Imported

__all__ = ["DEFAULT_RUN", "ImportDataset", "ImportExample", "ImportImages", "ImportPreview", "Imported", "preview"]
