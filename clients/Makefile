PROTOS := $(wildcard ../proto/quotad/v1/*.proto)

.PHONY: all go node lint

all: go node

go: go/gen  ## Needs Go and buf. Builds go/bin/relay.
	cd go && go build -o bin/ ./cmd/relay

node: node/gen  ## Needs Node and npm

lint: go/gen
	cd go && go vet ./...
	! gofmt -l go ../tests | grep .

go/gen: $(PROTOS) go/buf.gen.yaml go/go.mod
	cd go && go generate
	touch $@

node/gen: $(PROTOS) node/buf.gen.yaml node/proto/details.proto node/package-lock.json
	cd node && npm ci --no-audit --no-fund && npm run generate
	touch $@
