# `go generate .` writes the *.pb.go files from the *.proto files beside them.
version: v2
plugins:
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12]
    out: .
    opt: paths=source_relative
  - local: [go, run, google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2]
    out: .
    opt: paths=source_relative
  # Encoders without reflection: they are on the path of every container.
  - local: [go, run, github.com/planetscale/vtprotobuf/cmd/protoc-gen-go-vtproto@v0.6.1]
    out: .
    opt: [paths=source_relative, features=marshal+unmarshal+size+equal+clone]
    exclude_types: [hadoop]
