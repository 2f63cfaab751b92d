"""Reports on what a workspace holds: load the data, analyse it, and render the results."""
