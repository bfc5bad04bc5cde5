# What is missing on this machine is installed under .tools.
export PATH := $(PATH):$(CURDIR)/.tools/bin

# The race detector needs a C compiler.
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: chaos build test lint test-matrix test-interop generate snapshot bench

build:
	CGO_ENABLED=0 go build -o rlock .

# Set RLOCK_TEST_SERVER to test on a server other than the redis-server on PATH.
# Tests mostly wait, so many run at once. e2e tests a binary that it builds, so the race detector would see only the tests.
test:
	@.ci/need redis-server
	go test $(RACE) -parallel 16 $$(go list ./... | grep -v /e2e)
	CGO_ENABLED=0 go test ./e2e
	go test -tags portable -parallel 16 ./internal/job

# rlock against other lock libraries and its previous release. It needs Debian's python3-redis, and the git history.
test-interop:
	@.ci/need redis-server
	cd bench && go test -parallel 16 ./...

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
	go test ./e2e -run '^TestChaos$$' -v -timeout 0 -seed $(or $(SEED),1) -duration $(or $(DURATION),5m)
