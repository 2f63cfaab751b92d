"""The methods of steering: a file or a folder each, with a subclass of `Method`."""
