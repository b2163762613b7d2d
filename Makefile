PKG ?= ./...

LINT_VERSION := 2.12.2
USER_CACHE := $(if $(filter Darwin,$(shell uname)),$(HOME)/Library/Caches,$(or $(XDG_CACHE_HOME),$(HOME)/.cache))
CACHE := $(abspath $(or $(BACKFILL_CACHE),$(USER_CACHE)/backfill))
LINT_DIR := $(CACHE)/golangci-lint-$(LINT_VERSION)
LINT := $(LINT_DIR)/bin/golangci-lint

.PHONY: build test lint demo bench

build:
	go build -o bin/backfill ./cmd/backfill

test:
	go run ./internal/testserver/withservers go test -race -timeout 20m $(PKG)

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
