"""The charts that only the dashboard shows."""
