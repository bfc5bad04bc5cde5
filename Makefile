# What is missing on this machine is installed under .tools.
export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: build test lint test-matrix

build:
	CGO_ENABLED=0 go build -o rlock .

# Set RLOCK_TEST_SERVER to test on a server other than the redis-server on PATH.
test:
	@.ci/need redis-server
	go test -race ./...
	go test -tags portable ./internal/job

lint:
	@.ci/need golangci-lint
	.ci/lint

# The tests on each supported version of Redis and on Valkey.
test-matrix:
	.ci/matrix
