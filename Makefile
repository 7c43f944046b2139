# `make demo` and `make test` do all their own set-up. PYTHON must be 3.11 or later.
# The system's, where it is new enough: every user can run that one. RHEL 9's is python3.12.
PYTHON ?= $(shell for python in /usr/bin/python3 /usr/bin/python3.12 python3; do \
	$$python -c 'import tomllib' 2>/dev/null && break; done; echo $$python)
BIN := .venv/bin

.PHONY: setup demo lint test test-full bench docs clean

setup:
	@sh tools/install-packages.sh
	@$(MAKE) --no-print-directory .venv/installed
	@$(BIN)/python -m compileall -q vbench plugins
	@! grep -qsx 1 /proc/sys/kernel/apparmor_restrict_unprivileged_userns || \
		$(BIN)/vbench image allow-namespaces

.venv/installed: pyproject.toml
	@echo "Installing vbench and its Python dependencies into .venv"
	@$(PYTHON) -c 'import tomllib' 2>/dev/null || { \
		echo "vbench needs Python 3.11 or later. Name one, as in: make PYTHON=python3.11 demo"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@

demo: setup
	$(BIN)/vbench run scenarios/proxmox-qd1.toml

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/vermin --quiet --no-tips --violations --eval-annotations --target=3.6- \
		vbench/agent $$(find plugins -name on_agent.py -o -name '*_client.py')

# The tests with guests run one at a time, since they check timing and what a run leaves behind.
test: lint
	@sh tools/install-packages.sh test
	$(BIN)/pytest -m 'not full and not guest' --numprocesses=2 --dist=loadfile
	$(BIN)/pytest -m 'not full and guest' --durations=8

# Select a part with, for example, PYTEST_ADDOPTS='-k ladder'.
test-full: setup
	@sh tools/install-packages.sh full
	$(BIN)/pytest -m full --durations=8

# Choose parts with, for example, PARTS='start window'.
bench: setup
	@sh tools/install-packages.sh bench
	$(BIN)/pip install --quiet virtme-ng
	$(BIN)/python -m bench $(PARTS)

docs: setup
	$(BIN)/python -m tools.reference

clean:
	rm -rf .venv dist .mypy_cache .ruff_cache .pytest_cache .import_linter_cache .hypothesis
