package agent

import (
	"bytes"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/bobbin-sched/bobbin/agent/internal/checkedjson"
	"github.com/bobbin-sched/bobbin/agent/internal/process"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// formatVersion is the version of the files in an agent's directory, and of the protocol between
// the agent and its supervisor.
const formatVersion = 1

// The state is stored twice, because losing it costs the node all its tasks.
const (
	stateFile       = "agent.json"
	backupStateFile = "agent.backup.json"
)

var errCorruptState = errors.New("is corrupt")

// directoryState is the content of stateFile. Its JSON keys must not change.
type directoryState struct {
	Format int `json:"format"`
	// ID is random, and distinguishes this directory from earlier ones at the same path.
	ID string `json:"id"`
	// Owner is set once a cluster has accepted the node. It prevents reuse in another cluster,
	// whose apps would have the same IDs and could read this cluster's output.
	Owner directoryOwner `json:"owner,omitzero"`
}

type directoryOwner struct {
	Cluster string `json:"cluster"` // the SHA-256 digest of its root certificate
	Node    string `json:"node"`
}

func newDirectoryOwner(config identity.Config, node *spec.Node) directoryOwner {
	rootCert, _ := pem.Decode([]byte(config.CA)) // identity.Load has validated it
	return directoryOwner{Cluster: fmt.Sprintf("%x", sha256.Sum256(rootCert.Bytes)), Node: node.Name}
}

// isStateLost reports whether err, from readState, means that the file is missing or corrupt.
func isStateLost(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errCorruptState) || errors.Is(err, syscall.EIO)
}

// readState returns the content of the state file name.
func (d *agentDirectory) readState(name string) (directoryState, error) {
	content, err := os.ReadFile(d.join(name))
	if err != nil {
		return directoryState{}, err
	}
	state, _, err := checkedjson.Unmarshal[directoryState](content)
	switch {
	case state.Format > formatVersion:
		return state, fmt.Errorf("%s has format version %d, but this bobbin supports only up to %d; run a newer bobbin or, if none has used this directory, delete that file", d.join(name), state.Format, formatVersion)
	case err != nil || state.Format != formatVersion || state.ID == "":
		return state, fmt.Errorf("%s %w", d.join(name), errCorruptState)
	}
	return state, nil
}

// saveState writes d.state to each state file that has other content.
func (d *agentDirectory) saveState() error {
	content, err := checkedjson.Marshal(d.state)
	if err != nil {
		return err
	}
	for _, name := range []string{stateFile, backupStateFile} {
		if stored, _ := os.ReadFile(d.join(name)); !bytes.Equal(stored, content) {
			if err := renameio.WriteFile(d.join(name), content, 0o600, renameio.WithTempDir(d.path)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *agentDirectory) checkOwner(owner directoryOwner) error {
	remedy := fmt.Sprintf("check --config and --name, or run `bobbin agent stop-tasks --dir %s` and then use a new --dir", d.path)
	switch current := d.state.Owner; {
	case current == directoryOwner{} || current == owner:
		return nil
	case current.Cluster != owner.Cluster:
		return fmt.Errorf("%s belongs to another cluster, not the one that issued the agent's certificate; %s", d.path, remedy)
	default:
		return fmt.Errorf("%s belongs to node %s, not %s; %s", d.path, current.Node, owner.Node, remedy)
	}
}

func (d *agentDirectory) setOwner(owner directoryOwner) error {
	if d.state.Owner == owner {
		return nil
	}
	d.state.Owner = owner
	return d.saveState()
}

// getIncarnation returns the node's incarnation. It changes when the directory is replaced or reset,
// or the machine reboots, which are the ways that the supervisor's task records can be lost.
func (d *agentDirectory) getIncarnation() (string, error) {
	bootID, err := process.BootID()
	return d.state.ID + "/" + bootID, err
}
