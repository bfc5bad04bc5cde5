# What is missing on this machine is installed under .tools.
export PATH := $(PATH):$(CURDIR)/.tools/bin

# The race detector needs a C compiler.
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: chaos build test lint test-matrix test-interop generate snapshot bench

build:
	CGO_ENABLED=0 go build -o rlock .

# Only the race detector needs cgo. All else does without, and so shares one set of compiled packages.
GO_TEST = CGO_ENABLED=0 go test -vet=off

# The race detector would find nothing in these: e2e tests a binary of its own, and the others have no goroutines.
UNRACED = ./e2e ./internal/calendar ./internal/schedule

# Set RLOCK_TEST_SERVER to test on a server other than the redis-server on PATH.
# Tests mostly wait, so many run at once.
test:
	@.ci/need redis-server
	go test $(RACE) -vet=off -parallel 16 $(filter-out $(shell go list $(UNRACED)),$(shell go list ./...))
	$(GO_TEST) $(UNRACED)
	$(GO_TEST) -tags portable -parallel 16 ./internal/job

# rlock against other lock libraries and its previous release. It needs Debian's python3-redis, and the git history.
test-interop:
	@.ci/need redis-server
	cd bench && $(GO_TEST) -parallel 16 ./...

lint:
	@.ci/need golangci-lint
	.ci/lint

# The tests on each supported version of Redis and on Valkey.
test-matrix:
	.ci/matrix

# completions/ and docs/reference.md.
generate:
	go run ./internal/gendocs

# Archives and packages for every platform, in dist/. It needs goreleaser.
snapshot:
	goreleaser release --snapshot --clean

bench:
	@.ci/need redis-server
	cd bench && go run . $(ARGS)

# Many processes under random faults: make chaos SEED=7 DURATION=10m
chaos:
	@.ci/need redis-server
	$(GO_TEST) ./e2e -run '^TestChaos$$' -v -timeout 0 -seed $(or $(SEED),1) -duration $(or $(DURATION),5m)
