package bobbin

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const modulePrefix = "github.com/bobbin-sched/bobbin/"

// parseSources parses every hand-written file that is not a test, and returns them by path.
func parseSources(t *testing.T) map[string]*ast.File {
	t.Helper()
	files := map[string]*ast.File{}
	require.NoError(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") || strings.HasSuffix(path, ".pb.go") {
			return err
		}
		files[path], err = parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		return err
	}))
	return files
}

func listImports(file *ast.File) (paths []string) {
	for _, spec := range file.Imports {
		path, _ := strconv.Unquote(spec.Path.Value)
		paths = append(paths, path)
	}
	return paths
}

// matchesAny reports whether directory matches one of the space-separated patterns. As in the go
// command, a pattern that ends in "/..." also matches every subdirectory.
func matchesAny(directory, patterns string) bool {
	return slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool {
		root, isTree := strings.CutSuffix(pattern, "/...")
		return directory == root || isTree && strings.HasPrefix(directory, root+"/")
	})
}

// Replicas agree only if nothing that they compute can differ between machines.
func TestCorePackagesAreDeterministic(t *testing.T) {
	const corePackages = `fsm fsm/internal/... fsm/record fsm/resource fsm/spec scheduler scheduler/admission
		scheduler/internal/nodeindex scheduler/internal/quota scheduler/internal/rankheap scheduler/internal/waterfill`
	allowedImports := []string{
		"bufio", "cmp", "container/heap", "crypto/sha256", "encoding/binary", "errors", "fmt", "io", "io/fs", "iter", "maps",
		"math", "math/bits", "regexp", "slices", "sort", "strconv", "strings", "unicode", "unicode/utf8",
		"github.com/tidwall/btree", "google.golang.org/protobuf/reflect/protoreflect",
	}
	for pattern := range strings.FieldsSeq(corePackages) {
		require.DirExists(t, strings.TrimSuffix(pattern, "/..."))
	}
	for path, file := range parseSources(t) {
		if !matchesAny(filepath.Dir(path), corePackages) {
			continue
		}
		for _, imported := range listImports(file) {
			directory, isLocal := strings.CutPrefix(imported, modulePrefix)
			assert.True(t, isLocal && matchesAny(directory, corePackages) || slices.Contains(allowedImports, imported), "%s imports %s", path, imported)
		}
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.GoStmt, *ast.SelectStmt, *ast.ChanType:
				t.Errorf("%s uses concurrency", path)
			case *ast.BasicLit:
				assert.NotEqual(t, token.FLOAT, node.Kind, "%s uses floating point", path)
			case *ast.Ident:
				assert.NotContains(t, []string{"float32", "float64", "print", "println", "Print", "Printf", "Println"}, node.Name, path)
			}
		}
	}
}

// An importRule lists the packages of this module that the packages in importers may import.
type importRule struct{ importers, allowed string }

func TestImportsFollowLayers(t *testing.T) {
	const (
		values = " fsm/spec fsm/resource fsm/quantity internal/wait"
		// The wire types and the library do not depend on Raft or on the state machine.
		wire    = " rpc/api rpc/identity" + values
		library = " client/..." + wire
		server  = " fsm/... scheduler scheduler/admission raftnode" + wire
	)
	// The first rule that matches a package applies.
	rules := []importRule{
		{"internal/wait", ""},
		{"internal/leaktest", "internal/wait"},
		{"fsm/...", "fsm/..."},
		{"scheduler/internal/...", "fsm/... scheduler/internal/..."},
		{"scheduler/admission", "fsm/... scheduler/internal/quota"},
		{"scheduler/...", "fsm/... scheduler/..."},
		{"raftnode/internal/...", "fsm/... raftnode/internal/... internal/wait"},
		{"raftnode", "fsm/... scheduler raftnode/internal/... internal/wait"},
		{"rpc/api rpc/identity", values},
		{"internal/hadoop/... internal/monitor", "internal/hadoop" + wire},
		{"rpc/serverdir", server},
		{"rpc/internal/trust", "rpc/serverdir" + server},
		{"rpc/internal/yarn", "internal/hadoop/..." + server},
		{"rpc rpc/internal/service", "rpc/... internal/hadoop/ipc internal/monitor" + server},
		// The components beneath the services do not depend on those, or on the YARN adapter.
		{"rpc/internal/...", `rpc/internal/auth rpc/internal/convert rpc/internal/leader rpc/internal/liveness rpc/internal/logrelay
			rpc/internal/policycache rpc/internal/ratelimit rpc/internal/watch internal/hadoop/ipc internal/monitor` + server},
		{"client/... internal/console", library},
		{"agent/...", "agent/... internal/hadoop/... internal/monitor" + library},
		{"deploy", "deploy/internal/... rpc/serverdir" + library},
		{"deploy/...", "deploy/..." + library},
		{"bench/...", "bench/loadgen deploy/localcluster" + library},
		{"recovery", "fsm deploy rpc/serverdir" + library},
		{"recovery/...", "recovery/internal/... bench/... deploy/localcluster" + library},
		{"cmd/...", "agent/... bench/... cmd/internal/... deploy/... fsm/... internal/... recovery/... rpc/... scheduler/..." + library},
	}
	for path, file := range parseSources(t) {
		ruleIndex := slices.IndexFunc(rules, func(rule importRule) bool { return matchesAny(filepath.Dir(path), rule.importers) })
		for _, imported := range listImports(file) {
			if directory, isLocal := strings.CutPrefix(imported, modulePrefix); isLocal {
				assert.True(t, ruleIndex >= 0 && matchesAny(directory, rules[ruleIndex].allowed), "%s imports %s", path, directory)
			}
		}
	}
}

func TestEveryPackageHasDocComment(t *testing.T) {
	hasDoc := map[string]bool{}
	for path, file := range parseSources(t) {
		hasDoc[filepath.Dir(path)] = hasDoc[filepath.Dir(path)] || file.Doc != nil
	}
	for directory, isDocumented := range hasDoc {
		assert.True(t, isDocumented, "%s has no package comment", directory)
	}
}
