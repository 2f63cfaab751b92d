"""What differs between groups besides the group itself."""
