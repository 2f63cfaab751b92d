"""Every preset at full size, from its download to a resumed run."""
