"""Labels and targets in, typed results out. Nothing here reads a workspace or writes a sentence."""
