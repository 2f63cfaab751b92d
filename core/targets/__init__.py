"""Attributes, the shares wanted of their groups, and how a batch is split to meet them."""
