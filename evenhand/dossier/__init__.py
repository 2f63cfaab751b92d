"""A study's evidence in one folder, and all that follows from it. Nothing here needs a workspace or a model.

`evenhand.tasks.dossier` writes the evidence. The results and the documents are made from those files alone, by the same
code whether a dossier is being written or verified.
"""
