"""A careless user, who does anything in any order in two studies, and the promises that must hold after each step."""
