PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The Temporal server is `temporal` on the PATH, else conda-forge's where micromamba exists, else the SDK's download.
WITH_TEMPORAL := PATH="$$PATH:$(CURDIR)/.tools/temporal/bin"

.PHONY: demo demo-durable demo-recovery demo-temporal test lint bench load chaos listing docs temporal

demo: $(VENV)/.core
	$(BIN)/python examples/fulfil_order.py $(ARGS)

demo-durable: $(VENV)/.dbos
	$(BIN)/python examples/crash_and_recover.py

demo-recovery: $(VENV)/.dbos
	$(BIN)/python examples/recover_payout.py

demo-temporal: $(VENV)/.temporal temporal
	$(WITH_TEMPORAL) $(BIN)/python examples/transfer_money.py --on temporal

test: $(VENV)/.dev temporal
	$(WITH_TEMPORAL) $(BIN)/python -m pytest -q $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv-bench/.peers temporal
	@$(WITH_TEMPORAL) .venv-bench/bin/python -m benchmarks $(ARGS)

load: $(VENV)/.core
	$(BIN)/python -m benchmarks.load $(ARGS)

chaos: $(VENV)/.temporal $(VENV)/.dbos temporal
	$(WITH_TEMPORAL) $(BIN)/python -m benchmarks.chaos $(ARGS)

listing: $(VENV)/.dbos
	$(if $(SAGA_POSTGRES_URL),,.ci/postgres) $(BIN)/python -m benchmarks.listing $(ARGS)

# The pages are copied as they lie in the repository, so that the same links work in both.
docs: $(VENV)/.docs
	rm -rf build/pages && mkdir -p build/pages && cp -R README.md CHANGELOG.md CONTRIBUTING.md docs build/pages
	PATH="$(abspath $(BIN)):$$PATH" zensical build --clean --strict
	@echo "Open $(CURDIR)/site/index.html"

temporal:
	@if ! $(WITH_TEMPORAL) command -v temporal >/dev/null && command -v micromamba >/dev/null; then \
		micromamba create -q -y -p "$(CURDIR)/.tools/temporal" -c conda-forge temporalio-cli; \
	fi

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

$(VENV)/.dev $(VENV)/.docs $(VENV)/.dbos $(VENV)/.temporal: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	@touch $@

.venv-bench/.peers: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install -q -r benchmarks/requirements.txt opentelemetry-sdk aiosqlite asyncpg "psycopg[binary]" \
		-e ".[testing,otel,temporal,dbos,resonate,sqlalchemy,django]"
	@touch $@
