version: v2
clean: true
inputs:
  - directory: ../../proto
    paths: [../../proto/quotad/v1]
plugins:
  - local: [go, tool, protoc-gen-go]
    out: gen
    opt: module=quotad/gen
  - local: [go, tool, protoc-gen-go-grpc]
    out: gen
    opt: module=quotad/gen
