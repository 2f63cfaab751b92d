"""The sources of images: a file or a folder each, with a subclass of `Source`."""
