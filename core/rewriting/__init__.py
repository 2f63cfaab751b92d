"""Reading prompts with a language model, inserting descriptors, and tuning their shares."""
