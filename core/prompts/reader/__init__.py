"""The prompt reader: a small bidirectional encoder that finds a prompt's subject, or a reason to leave it alone."""
