export PATH := $(PATH):$(CURDIR)/../.tools/bin

.PHONY: all go node stubs lint

all: go node

go:  ## Builds go/bin/relay, and the driver that the tests use
	cd go && go build -o bin/ ./cmd/relay ./internal/driver

node: node/node_modules

stubs: node/node_modules  ## Run it after any change to proto/quotad/v1, and commit the result. Needs buf, Go and Node.
	cd go && go generate
	cd node && npm run --silent generate

lint: stubs
	! git status --porcelain go/gen node/gen | grep '^.[^ ]' || (echo "The stubs were stale: commit them." && false)
	cd go && go vet ./...
	! gofmt -l go ../tests ../benchmarks | grep .

node/node_modules: node/package-lock.json
	cd node && npm ci --no-audit --no-fund
	touch $@
