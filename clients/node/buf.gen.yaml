version: v2
clean: true
inputs:
  - directory: ../../proto
    paths: [../../proto/quotad/v1]
  - directory: proto
plugins:
  - local: protoc-gen-es
    out: gen
    opt: [target=js+dts, import_extension=js]
