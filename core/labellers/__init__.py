"""The labellers: one file each, which subclasses `Labeller`."""
