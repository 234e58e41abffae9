// Package supervisor implements the parent process of a node's tasks (Serve) and the agent's
// connection to it (Conn). The supervisor starts and reaps tasks, writes their output to the
// journal and records their exits, so the agent can crash or be upgraded without affecting them.
//
// There is one supervisor per agent directory, not one per task, so a task costs one fork and three
// goroutines. It exits when it has no running task and no agent. It may be from an older release
// than its agent, so it contains no policy, and the JSON keys of the protocol and of TaskRecord
// must not change.
package supervisor

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/bobbin-sched/bobbin/agent/internal/process"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A TaskSpec is everything that the supervisor needs to run a task.
type TaskSpec struct {
	ID      client.TaskID   `json:"id"`
	Name    string          `json:"name"`
	Command process.Command `json:"command"`
	Timeout time.Duration   `json:"timeout"`
	// StopGrace is the time between SIGTERM and SIGKILL.
	StopGrace time.Duration `json:"grace"`
	GPUs      []string      `json:"gpus"`
	// MarkEmptyOutput leaves a frame in the journal even if the task writes nothing, as evidence that it ran.
	MarkEmptyOutput bool `json:"mark_empty_output,omitempty"`
	// Interactive and Terminal are as in spec.Task.
	Interactive bool             `json:"interactive,omitempty"`
	Terminal    *spec.WindowSize `json:"terminal,omitempty"`
	// Fenced tasks run only while the node has a lease.
	Fenced bool `json:"fenced,omitempty"`
}

// A request is one line of JSON from the agent. Exactly one field is set.
type request struct {
	MaxOutput uint64         `json:"max_output,omitempty"`
	Start     *TaskSpec      `json:"start,omitempty"`
	Stop      *client.TaskID `json:"stop,omitempty"`
	Drop      *client.TaskID `json:"drop,omitempty"`
	Shutdown  bool           `json:"shutdown,omitempty"`
	Ping      bool           `json:"ping,omitempty"`
	Input     *inputRequest  `json:"input,omitempty"`
	Lease     *Interval      `json:"lease,omitempty"`
	Outage    *Interval      `json:"outage,omitempty"`
}

// A TaskRecord is the supervisor's state for a task. It is kept until the task is dropped.
type TaskRecord struct {
	ID      client.TaskID    `json:"id"`
	GPUs    []string         `json:"gpus,omitempty"`
	Process process.Identity `json:"trace"`
	Exit    *spec.Exit       `json:"exit,omitempty"` // nil while the task is running

	corrupt bool // a later line of its file is invalid
}

// A Handshake is the first line that the supervisor sends on a connection.
type Handshake struct {
	PID int `json:"pid"`
	// CgroupError is the reason that resource limits are not enforced, or empty if they are.
	CgroupError string       `json:"unenforced"`
	Tasks       []TaskRecord `json:"tasks"`
	// Capabilities names the features that the supervisor has beyond those of the first release.
	Capabilities []string `json:"capabilities,omitempty"`
}

// An Update is each line that the supervisor sends after the Handshake.
type Update struct {
	// AppsWithOutput lists the apps whose journals have grown.
	AppsWithOutput []uint64 `json:"wrote,omitempty"`
	// Ended lists the tasks, including dropped ones, whose processes have all exited.
	Ended []TaskRecord `json:"ended,omitempty"`
	// Pong answers the pings since the previous Pong.
	Pong bool `json:"pong,omitempty"`
	// InputAcks answers calls to Conn.WriteInput.
	InputAcks []*api.AckInputRequest `json:"input_acks,omitempty"`
}

const taskIDFormat = "app-%d.%d.%d"

// FormatTaskID returns the name of the task's directory, record file and cgroup.
func FormatTaskID(id client.TaskID) string {
	return fmt.Sprintf(taskIDFormat, id.App, id.Container, id.Number)
}

func parseTaskID(name string) (id client.TaskID, err error) {
	_, err = fmt.Sscanf(name, taskIDFormat, &id.App, &id.Container, &id.Number)
	return id, err
}

// OutputDir returns the directory of the output journals under agentDir.
func OutputDir(agentDir string) string { return filepath.Join(agentDir, "output") }

// ListWritableDirs returns the directories under agentDir in which the supervisor writes for each task.
func ListWritableDirs(agentDir string) []string {
	return []string{string(newRecordStore(agentDir)), OutputDir(agentDir)}
}

// supervisorPath returns the path of the supervisor's file name under agentDir.
func supervisorPath(agentDir, name string) string { return filepath.Join(agentDir, "supervisor", name) }
