"""Choose what to ask for, so that what is seen meets the target."""
