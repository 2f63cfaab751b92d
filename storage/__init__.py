"""What is stored: typed repositories over the tables, their migrations, and image files. Start from `Workspace`."""
