"""A server that puts a recipe in front of an image service. It needs no torch, Gradio or database.

A request comes in at `routes`, gets a decision from `planning`, is split and joined by `generation`, goes out through
`upstream`, and is counted by `metrics` and `recorder`. `records` is the format of what is kept.
"""
