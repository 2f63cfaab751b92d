"""Running a diffusers pipeline, and steering its noise and its prompt embeddings."""
