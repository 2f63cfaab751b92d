PYTHON ?= python3

.PHONY: install run quick test

install: .venv/.installed

.venv/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --editable '.[dev]'
	mkdir -p .venv/as-installed/evenhand
	for name in assets core storage ui; do ln -sfn ../../../$$name .venv/as-installed/evenhand/$$name; done
	touch $@

run: install
	.venv/bin/evenhand serve

quick: install
	.venv/bin/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -m "not slow"

test: install
	.venv/bin/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
