"""From a run to its report: as data, charts, HTML and CSV."""
