# Every target installs what it needs: Python packages into .venv/, other programs into .tools/.
PYTHON ?= python3
BIN := .venv/bin
TOOLS := sh scripts/install_tools.sh
QUICK := tests/ticktree/*.py tests/*_service/core tests/ticktree_lab/files

.PHONY: help demo test quick lint protos docs soak bench check-deploy secrets up deploy dashboards

help: ## list these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-13s %s\n", $$1, $$2}'

demo: .venv/.has-base ## stream prices through both services and print the verdicts
	$(BIN)/ticktree demo $(ARGS)

test: .venv/.has-dev ## run the tests; ARGS goes to pytest
	@$(TOOLS) redis-server
	-@$(TOOLS) grpcurl node chromium
	$(BIN)/pytest --ignore=tests/deploy $(ARGS)

quick: .venv/.has-dev ## run the tests of the mathematics, the settings and the file reader
	$(BIN)/pytest -q $(QUICK) $(ARGS)

lint: .venv/.has-dev ## check style, types, imports, the protos and the generated code
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	$(BIN)/python scripts/generate_protos.py --check
	$(BIN)/python scripts/generate_api_docs.py --check
	$(BIN)/python scripts/generate_python_docs.py --check
	$(BIN)/python scripts/generate_settings_docs.py --check

protos: .venv/.has-dev ## regenerate the Python code and docs/api.md from protos/
	$(BIN)/python scripts/generate_protos.py
	$(BIN)/python scripts/generate_api_docs.py

docs: .venv/.has-dev ## regenerate the references, and the output that the manual shows
	@$(TOOLS) grpcurl
	$(BIN)/python scripts/generate_api_docs.py
	$(BIN)/python scripts/generate_python_docs.py
	$(BIN)/python scripts/generate_settings_docs.py
	$(BIN)/python -m tests.manual

soak: .venv/.has-dev ## run the fault tests at full length
	@$(TOOLS) redis-server
	$(BIN)/pytest tests/faults --soak --timeout=0 $(ARGS)

bench: .venv/.has-dev ## measure Ticktree and its peers
	@$(TOOLS) redis-server
	$(BIN)/python -m benchmarks $(ARGS)

check-deploy: .venv/.has-dev ## try the image, compose file, manifests, dashboards and alerts
	@$(TOOLS) redis-server kube-apiserver kubectl etcd docker-compose prometheus promtool
	$(BIN)/pytest tests/deploy --timeout=1800 $(ARGS)

secrets: ## generate passwords, tokens and certificates for a deployment, keeping any that exist
	sh scripts/generate_secrets.sh $(NAMES)

up: secrets ## run everything under Docker Compose; PROFILE=demo adds simulated prices
	docker compose $(if $(PROFILE),--profile $(PROFILE)) up --build --detach --wait

deploy: ## install or upgrade on Kubernetes: OVERLAY=… IMAGE=… [MONITORING=1]
	sh scripts/deploy.sh "$(OVERLAY)" "$(IMAGE)" "$(MONITORING)"

dashboards: .venv/.has-dev ## regenerate the dashboards and the PrometheusRule in monitoring/
	$(BIN)/python monitoring/generate.py

# Installing again picks up changed entry points.
$(BIN)/ticktree: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Ticktree needs Python 3.11 or later: try make PYTHON=python3.11."; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --editable .

# The dependencies alone, with those of one extra, so that running commands are not disturbed.
.PRECIOUS: .venv/.has-%
.venv/.has-%: pyproject.toml constraints.txt | $(BIN)/ticktree
	@echo "Installing the $* dependencies into .venv/"
	@$(BIN)/python scripts/list_requirements.py $* > $@.txt
	@$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -r $@.txt
	@mv $@.txt $@
