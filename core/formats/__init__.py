"""Users' files: plain tables, prompts, images and zips."""
