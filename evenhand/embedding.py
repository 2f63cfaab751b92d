"""Image embeddings, computed once per image and encoder."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from evenhand import compute
from evenhand.records import Run
from evenhand.storage.database import Row
from evenhand.task import Progress, chunks
from evenhand.workspace import Workspace

_BATCH = 32


def opened(workspace: Workspace, rows: Sequence[Row]) -> dict[int, Image.Image]:
    """By id, the images whose files can be read."""
    images = {}
    for row in rows:
        try:
            images[row.id] = workspace.store.files.open(row.file)
        except OSError:
            continue
    return images


def embed_run(workspace: Workspace, run: Run, encoder: str) -> Iterator[Progress]:
    rows = workspace.store.labels.without_embedding(run.id, encoder)
    for done, chunk in chunks(rows, _BATCH):
        yield Progress(f"Looking at {run.title}", done, len(rows))
        if images := opened(workspace, chunk):
            vectors = compute.embed_images(encoder, list(images.values())).astype("<f4")
            workspace.store.labels.save_embeddings(
                encoder, {i: v.tobytes() for i, v in zip(images, vectors, strict=True)}
            )


def embeddings(workspace: Workspace, encoder: str, ids: Sequence[int]) -> tuple[list[int], np.ndarray]:
    """The ids that have an embedding, and their unit vectors."""
    stored = workspace.store.labels.embeddings(encoder, ids)
    found = [i for i in ids if i in stored]
    vectors = np.frombuffer(b"".join(stored[i] for i in found), dtype="<f4")
    return found, vectors.reshape(len(found), -1) if found else np.zeros((0, 1), dtype="<f4")
