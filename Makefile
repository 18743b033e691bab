LINT_VERSION := 2.12.2
MYPY_VERSION := 2.3.0
TYPESCRIPT_VERSION := 7.1.2
TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/metalbus
# The race detector needs a C compiler.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)
GENERATED := schemas deploy docs/reference pkg/api/kinds_list.go
FAULT_TESTS := $(addprefix github.com/metalbus/metalbus/test/,cluster crash histories ops)
PROVIDER := cmd/terraform-provider-metalbus
ARCH ?= $(shell go env GOARCH)

.PHONY: help build terraform dist image test test-faults test-real install-real lint lint-console generate check-generated check-api record-api
.PHONY: lab test-pods test-machine test-machines lint-python
.PHONY: soak soak-steps soak-histories soak-damage soak-tenants soak-cluster soak-input bench

help: ## List the tasks
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/metalbus
	CGO_ENABLED=0 GOWORK=off go build -o bin/metalbus ./cmd/metalbus

terraform: ## Build bin/terraform-provider-metalbus
	CGO_ENABLED=0 GOWORK=off go -C $(PROVIDER) build -o $(CURDIR)/bin/

dist: ## Build static binaries in dist/ (TARGETS="linux/amd64 darwin/arm64", VERSION=v1.2.3)
	deploy/dist

image: ## Build the OCI image dist/metalbus-image.tar, without Docker (ARCH=amd64 or arm64)
	CGO_ENABLED=0 GOWORK=off GOOS=linux GOARCH=$(ARCH) go build -o bin/linux-$(ARCH)/metalbus ./cmd/metalbus
	go run ./cmd/ociimage -binary bin/linux-$(ARCH)/metalbus -out dist/metalbus-image.tar

test: ## Run the tests that need only Go, except those of test-faults
	go test -vet=off $(RACE) -count 1 -timeout 20m $(filter-out $(FAULT_TESTS),$(shell go list work))

test-faults: ## Run a sample of the crashes, random histories, failing clusters and damaged stores
	test/rig/go-test $(RACE) -count 1 -timeout 20m -- $(FAULT_TESTS)

install-real: ## Install the real systems that test-real uses (Debian, root, micromamba)
	test/rig/install

test-real: install-real ## Start the real systems and run the tests that need them
	test/rig/test-real $(RACE)

test-pods: install-real ## Run the chart as real pods on a one-node Kubernetes (needs cgroup v1)
	test/rig/test-pods

MACHINES := PATH="$(TOOLS)/bin:$$PATH:/usr/sbin" go test -vet=off -tags machines -count 1 -v ./test/machines

test-machine: install-real ## Image one emulated server with Ironic's real agent, log in and erase it
	$(MACHINES) -timeout 30m -run OneEvent

test-machines: install-real ## Also stop, misinstall and fail emulated servers, on BIOS and UEFI
	$(MACHINES) -timeout 90m -parallel 4

lab: build ## Start two emulated servers to try by hand (Debian, root)
	test/rig/boot/install
	test/rig/boot/rig lab bin/metalbus

soak: soak-steps soak-histories soak-damage soak-tenants soak-cluster soak-input ## Run the long fault tests, which follow

soak-steps: install-real ## Strike every step with every fault
	test/rig/with-real go test -tags real ./test/crash -run 'AnyStepLoses|OnRealSystems' -v -parallel 12 -timeout 3h -soak

soak-histories: ## Run random histories with fresh seeds for 30 minutes
	go test ./test/histories -run RandomHistories -v -timeout 45m -soak 30m

soak-damage: ## Damage the store at random 1,000 times, and start it
	go test ./test/ops -run AfterDamage -v -timeout 60m -damage-rounds 1000

soak-tenants: ## Let one tenant do its worst beside another for ten minutes
	go test ./test/tenants -run Worst -v -timeout 15m -soak 10m

soak-cluster: ## Put NATS clusters under load through every fault
	go test ./test/cluster -count 1 -v -timeout 30m -soak

soak-input: ## Fuzz each reader of outside input for a minute
	test/rig/fuzz 1m

bench: install-real ## Measure speed and memory against their baselines
	go test -tags bench ./test/bench -run '^$$' -bench . -benchtime 1x -timeout 90m
	PATH="$$PATH:/usr/sbin" go test -tags bench ./test/failover -run '^$$' -bench . -benchtime 5x -timeout 20m
	go test -tags real ./test/console -run '^$$' -bench . -benchtime 1x
	go test -p 1 -run '^$$' -bench Refuse -benchmem ./services/api ./internal/cli/manifest ./internal/config ./internal/drivers/networks/jobnet

lint: $(TOOLS)/lint-$(LINT_VERSION)/bin/golangci-lint lint-console lint-python ## Run go vet, golangci-lint (needs micromamba), lint-console and lint-python
	CGO_ENABLED=0 go vet -tags real,bench,machines,pods work
	CGO_ENABLED=0 GOLANGCI_LINT_CACHE=$(CURDIR)/bin/lint-cache $< run ./... ./test/...
	cd $(PROVIDER) && export CGO_ENABLED=0 GOWORK=off && go vet . && GOLANGCI_LINT_CACHE=$(CURDIR)/bin/lint-cache $< run

$(TOOLS)/lint-$(LINT_VERSION)/bin/golangci-lint:
	micromamba create -q -y -p $(TOOLS)/lint-$(LINT_VERSION) -c conda-forge golangci-lint=$(LINT_VERSION)

lint-console: $(TOOLS)/typescript-$(TYPESCRIPT_VERSION)/node_modules/.bin/tsc ## Check the types of the console's scripts (needs npm)
	$< --noEmit --strict --checkJs -p services/api/internal/console

$(TOOLS)/typescript-$(TYPESCRIPT_VERSION)/node_modules/.bin/tsc:
	npm install --loglevel=error --no-audit --no-fund --ignore-scripts --prefix $(TOOLS)/typescript-$(TYPESCRIPT_VERSION) typescript@$(TYPESCRIPT_VERSION)

lint-python: $(TOOLS)/mypy-$(MYPY_VERSION)/bin/mypy ## Check the types of the rigs' Python (needs micromamba)
	$< --strict --cache-dir bin/mypy-cache test/rig/*.py test/rig/boot/*.py

$(TOOLS)/mypy-$(MYPY_VERSION)/bin/mypy:
	micromamba create -q -y -p $(TOOLS)/mypy-$(MYPY_VERSION) -c conda-forge mypy=$(MYPY_VERSION)

generate: ## Write the schemas, manifests and reference pages that are made from Go code
	CGO_ENABLED=0 go generate ./...
	CGO_ENABLED=0 go run ./cmd/docgen

check-generated: generate ## Fail if a generated file is out of date
	@test -z "$$(git status --porcelain -- $(GENERATED))" || { git status --short -- $(GENERATED); echo 'run `make generate` and commit'; exit 1; }

check-api: ## Fail on a break of the public Go API or the schemas
	CGO_ENABLED=0 go run ./test/apicheck

record-api: ## Record the public Go API and the schemas as check-api's baseline
	CGO_ENABLED=0 go run ./test/apicheck -record
