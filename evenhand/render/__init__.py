"""Words, tables, charts and pages, made from the results of `evenhand.analysis`."""
