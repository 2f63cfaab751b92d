"""The methods of steering: one file each, which subclasses `Method`."""
