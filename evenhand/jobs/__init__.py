"""Run tasks as jobs that can be watched, cancelled and resumed."""
