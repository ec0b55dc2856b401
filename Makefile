# rustup puts cargo here, and a shell that was open before `setup` ran does not know that.
export PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)
SHELL := bash

# No command here names a package. With -p, cargo would pick other features, and build the dependencies again.
LAB := cargo run -q --bin quorate-lab --
QUORATE := cargo run -q --
SIMULATION := cargo -q simulation
# An optimised build would take longer than the few histories of `make test` do without it.
DEBUG_SIMULATION := cargo run -q --locked --bin quorate-simulation --
DOCKER := docker
HISTORIES := 1000000
BENCHES := $(or $(FILTER),etcd control_plane creation in_place private_hosts backup continuous fleet hosted)
# The fleet benchmark simulates its hosts, and so needs an optimised build. The other benchmarks only drive the lab.
bench_of = cargo $(if $(filter fleet,$(1)),bench,test) --locked --bench $(1)
# Without -B, Python would leave compiled files in the checkout.
PYTHON := python3 -B
E2E := $(PYTHON) lab/e2e/main.py
E2E_RUN = $(E2E) run --simulation='$(SIMULATION)'
# Clippy can run beside a build only in a target folder of its own, because cargo locks that folder.
CLIPPY_FLAGS = --locked $(if $(CLIPPY_TARGET_DIR),--target-dir '$(CLIPPY_TARGET_DIR)')

# $(call benches_in,FLAGS FOR UP,NAMES): runs those benchmarks, if there are any, and sets `missed` unless all meet their targets.
benches_in = $(if $(2),QUORATE_LAB='$(LAB)' lab/with-lab.sh bench --release $(1) -- sh -c 'missed=0; $(foreach name,$(2),$(call bench_of,$(name)) || missed=1;) exit $$missed' || missed=1;)

.PHONY: help setup build build-tests demo down test e2e e2e-list e2e-status e2e-times soak bench clippy lint generate release image

help: ## List the targets
	@sed -nE 's/%:/NAME:/; s/^([a-zA-Z0-9-]+):.*## (.*)/\1\t\2/p' Makefile | expand -t 13

setup: ## Install the packages and toolchains that are missing
	@lab/setup.sh

build: setup ## Build Quorate and the lab
	cargo build --locked --bin quorate --bin quorate-lab

# One command for the programs and the integration tests lets cargo compile them side by side.
build-tests: setup ## Build everything that `make test` runs
	cargo build --locked --bins --test '*'
	cargo test --locked --no-run

demo: build ## Bring up a three-member etcd in the lab, and leave it running
	@$(LAB) up
	@$(LAB) run -- lab/demo.sh

down: ## Stop the demo
	@$(LAB) down

# The slowest unit test keeps only one core busy, so the simulation runs beside it. Other work would starve the lab.
test: build-tests ## Run the unit tests, a short simulation and the lab's main tests
	$(PYTHON) lab/e2e/test_e2e.py
	{ $(DEBUG_SIMULATION) cases && $(DEBUG_SIMULATION) run 200; } & cargo test --locked; status=$$?; wait $$! && exit $$status
	@$(E2E_RUN) smoke

e2e: setup ## Run every part in lab/e2e/parts.toml. FILTER=word picks tests by name
	@$(E2E_RUN) --filter='$(FILTER)'

e2e-%: setup ## Run the part NAME and the parts NAME-*, such as pods, capi, hosted, pool, upgrade or karmada
	@$(E2E_RUN) --filter='$(FILTER)' $*

e2e-list: setup ## List the tests of each part
	@$(E2E) list

e2e-status: ## Show which parts have passed on which commit
	@$(E2E) status

e2e-times: ## Show how long each test took in its part's last run
	@$(E2E) times

soak: setup ## Simulate a million histories
	$(SIMULATION) run $(HISTORIES)

bench: build ## Measure the release build against its targets
	$(foreach name,$(BENCHES),$(call bench_of,$(name)) --no-run &&) true
	@$(LAB) prepare
	@missed=0; $(call benches_in,--s3,$(filter-out hosted,$(BENCHES))) $(call benches_in,--full,$(filter hosted,$(BENCHES))) exit $$missed

# --all-targets leaves out the lab's tests, which Cargo.toml keeps from plain `cargo test`.
clippy: setup ## Run clippy on all code, tests included
	cargo clippy $(CLIPPY_FLAGS) --workspace --all-targets -- -D warnings
	cargo clippy $(CLIPPY_FLAGS) --test lab -- -D warnings

lint: build clippy ## Check formatting, clippy, shellcheck, types, the generated files and the parts of e2e
	cargo fmt --all --check
	test -z "$$("$$(go env GOROOT)"/bin/gofmt -l lab/tools | tee /dev/stderr)"
	shellcheck .ci/run bootstrap/*.sh bootstrap/*/*.sh config/*.sh lab/*.sh lab/assets/*/*.sh
	tsc --noEmit --allowJs --checkJs --strict --target es2022 src/page/page.js
	mypy --strict --cache-dir /dev/null --command "$$(sed -n "/<<'PYTHON'/,/^PYTHON/{//!p}" bootstrap/pool/host.sh)"
	mypy --strict --cache-dir /dev/null lab/e2e/*.py
	mypy --strict --cache-dir /dev/null --ignore-missing-imports lab/tools/aws/server.py
	$(E2E) check
	$(QUORATE) crds | diff -u config/crd/crds.yaml - || { echo 'config/crd is out of date: run make generate'; exit 1; }
	$(QUORATE) crds --provider infrastructure | diff -u config/infrastructure/crds.yaml - || { echo 'config/infrastructure is out of date: run make generate'; exit 1; }
	$(QUORATE) crds --markdown | diff -u docs/reference.md - || { echo 'docs/reference.md is out of date: run make generate'; exit 1; }

generate: ## Write the CRDs and docs/reference.md from the types in src/api
	crds=$$($(QUORATE) crds) && echo "$$crds" >config/crd/crds.yaml
	crds=$$($(QUORATE) crds --provider infrastructure) && echo "$$crds" >config/infrastructure/crds.yaml
	reference=$$($(QUORATE) crds --markdown) && echo "$$reference" >docs/reference.md

release: ## Write a clusterctl repository in dist. Takes REGISTRY, TAG, VERSION and DIST
	@config/release.sh

image: ## Build the image that the release names. Also takes DOCKER, BUILDER and BASE
	image=$$(config/release.sh image) && $(DOCKER) build --tag "$$image" $(if $(BUILDER),--build-arg BUILDER) $(if $(BASE),--build-arg BASE) .
