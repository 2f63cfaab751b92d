"""The practice models: the drawings they learn from, their training, and the pixel reader."""
