"""The sources of images: one file each, which subclasses `Source`."""
