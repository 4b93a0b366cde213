# The linters of the workspace, of the Python code and of the scripts.

LINTS += lint-rust lint-python lint-shell
.PHONY: lint-rust lint-python lint-shell

lint-rust:
	$(CARGO) fmt --all --check
	$(CARGO) clippy $(RUST_CRATES) --all-targets -- -D warnings

# mypy reads the types of the packages that the scripts import.
lint-python: python-lint python-test
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy

lint-shell: packages-lint
	shellcheck --external-sources --source-path=SCRIPTDIR scripts/*.sh .ci/run
