"""From labels to shares, intervals and verdicts."""
