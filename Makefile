PKG ?= ./...
FAULTS ?= 200
SEED ?= $(shell date +%s)
VERSIONS ?= 5.0 6.0 7.0 8.0 8.3
MONGO_PKG := ./pipeline/... ./sinks/... ./lag/mongo/... $(addprefix ./internal/e2e/,documents indexes deployments lease)
# Several packages start clusters of their own, so few run at once; within one, tests mostly wait.
TEST_FLAGS ?= -p 2 -parallel 4

LINT_VERSION := 2.12.2
USER_CACHE := $(if $(filter Darwin,$(shell uname)),$(HOME)/Library/Caches,$(or $(XDG_CACHE_HOME),$(HOME)/.cache))
CACHE := $(abspath $(or $(BACKFILL_CACHE),$(USER_CACHE)/backfill))
LINT_DIR := $(CACHE)/golangci-lint-$(LINT_VERSION)
LINT := $(LINT_DIR)/bin/golangci-lint

.PHONY: build test test-versions chaos lint demo bench

build:
	go build -o bin/backfill ./cmd/backfill

test:
	go run ./internal/testserver/withservers go test -race -timeout 20m $(TEST_FLAGS) $(PKG)

test-versions:
	@for version in $(VERSIONS); do \
		echo "MongoDB $$version"; \
		BACKFILL_TEST_MONGO_VERSION=$$version go test -count 1 -timeout 20m $(TEST_FLAGS) $(MONGO_PKG) || failed="$$failed $$version"; \
	done; \
	test -z "$$failed" || { echo "failed on MongoDB$$failed"; exit 1; }

chaos:
	go test -count 1 -v -timeout 0 -parallel 2 ./internal/e2e/chaos -seed $(SEED) -faults $(FAULTS)

lint: $(LINT)
	$(LINT) run $(PKG)

demo:
	go run ./internal/demo

bench:
	go run ./internal/bench $(BENCH)

# conda-forge's build saves minutes of compiling.
$(LINT):
	micromamba create --yes --quiet --prefix $(LINT_DIR) --override-channels --channel conda-forge golangci-lint=$(LINT_VERSION) \
		|| GOBIN=$(LINT_DIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)
	touch $@
