// Package bobbin is the module root of Bobbin, a Raft-replicated cluster scheduler. The binary is
// cmd/bobbin, the library for writing application masters is client, and docs/architecture.md
// describes the other packages.
package bobbin

//go:generate go run github.com/bufbuild/buf/cmd/buf@v1.76.0 generate
//go:generate sh -c "go run -buildvcs=false ./cmd/bobbin reference > docs/commands.md"
