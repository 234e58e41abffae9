package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/hashicorp/go-hclog"

	"github.com/bobbin-sched/bobbin/agent/internal/journal"
	"github.com/bobbin-sched/bobbin/agent/internal/process"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
)

// A supervisor is the state of the supervisor process. Only runEventLoop accesses records and the
// fields below it.
type supervisor struct {
	log         hclog.Logger
	recordStore recordStore
	journal     *journal.Store
	parent      *process.Parent
	updates     updateBuffer
	leaseGuard  *leaseGuard
	// startSemaphore limits concurrent task starts, each of which occupies an OS thread.
	startSemaphore chan struct{}
	ended          chan TaskRecord
	pinged         wait.Signal

	records      map[client.TaskID]TaskRecord // every task that has not been dropped
	running      map[client.TaskID]*task
	dropping     map[client.TaskID]*task // the subset of running that has been dropped
	pending      []*task                 // the subset of running that starts once dropping is empty
	agentConn    net.Conn                // nil while no agent is connected
	shuttingDown bool
}

// Serve runs the supervisor of agentDir. The process must have inherited the listening socket as
// descriptor 3, from Connect or systemd, and must exit when Serve returns. Canceling ctx stops all
// tasks.
func Serve(ctx context.Context, agentDir string) error {
	listenerFile := os.NewFile(3, "socket")
	listener, err := net.FileListener(listenerFile)
	if err != nil {
		return fmt.Errorf("descriptor 3 is not a listening socket; only an agent or systemd can start a supervisor: %w", err)
	}
	_ = listenerFile.Close() // otherwise tasks would inherit it
	// Install handlers for the terminal's signals. If one were ignored, as SIGHUP is under nohup,
	// tasks would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)

	// The previous supervisor may still be exiting.
	lock := flock.New(supervisorPath(agentDir, "lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()

	s := &supervisor{
		log:         hclog.New(&hclog.LoggerOptions{Name: "supervisor"}),
		recordStore: newRecordStore(agentDir),

		startSemaphore: make(chan struct{}, min(runtime.NumCPU(), 4)),
		ended:          make(chan TaskRecord),
		pinged:         wait.NewSignal(),
		records:        map[client.TaskID]TaskRecord{},
		running:        map[client.TaskID]*task{},
		dropping:       map[client.TaskID]*task{},
	}
	if s.journal, err = journal.Open(OutputDir(agentDir)); err != nil {
		return err
	}
	if err := s.recoverRecords(supervisorPath(agentDir, "cgroup")); err != nil {
		return err
	}
	s.leaseGuard = startLeaseGuard(s.log)
	go s.answerPings()
	return errors.Join(s.runEventLoop(ctx, listener), s.parent.Close())
}

// recoverRecords loads the records of the previous supervisor. A task with no recorded exit has
// lost its parent and its pipes, so it is killed and marked as lost.
func (s *supervisor) recoverRecords(cgroupFile string) error {
	records, err := s.recordStore.readAll()
	if err != nil {
		return err
	}
	if s.parent, err = process.NewParent(cgroupFile, listOrphans(records)); err != nil {
		return err
	}
	for _, record := range records {
		if record.Exit == nil {
			record.Exit = &spec.Exit{Cause: spec.Exit_CAUSE_LOST, Message: "the node's task supervisor died"}
			if record.corrupt {
				record.Exit.Message = "the task's record on the node is corrupt"
			}
			s.saveRecord(record)
		}
		s.records[record.ID] = record
	}
	return nil
}

// saveRecord appends record to the store, and only logs a failure. At worst, the next supervisor
// then reports the task as lost.
func (s *supervisor) saveRecord(record TaskRecord) {
	if err := s.recordStore.appendRecord(record); err != nil {
		s.log.Error("cannot write task record", "task", FormatTaskID(record.ID), "error", err)
	}
}

// runEventLoop serves one agent connection at a time. It handles all requests of a connection
// before it sends the next Handshake, so a Handshake lists every task that can still start.
func (s *supervisor) runEventLoop(ctx context.Context, listener net.Listener) error {
	firstConn, err := listener.Accept()
	if err != nil {
		return err
	}
	requests := s.attachAgent(firstConn)
	accepted := make(chan net.Conn)
	go func() {
		for {
			if conn, err := listener.Accept(); err == nil {
				accepted <- conn
			} else {
				time.Sleep(time.Second) // probably out of descriptors; wait for a task to exit
			}
		}
	}()

	canceled := ctx.Done()
	for len(s.running) > 0 || s.agentConn != nil && !s.shuttingDown {
		var nextAgent <-chan net.Conn
		if s.agentConn == nil && !s.shuttingDown {
			nextAgent = accepted
		}
		select {
		case conn := <-nextAgent:
			requests = s.attachAgent(conn)
		case req, open := <-requests:
			if open {
				s.handleRequest(req)
			} else {
				s.updates.detach()
				_ = s.agentConn.Close()
				s.agentConn, requests = nil, nil
			}
		case record := <-s.ended:
			s.handleTaskExit(record)
		case <-canceled:
			canceled = nil
			s.handleRequest(request{Shutdown: true})
		}
	}
	return nil
}

// attachAgent makes conn the current agent, sends it the Handshake, and returns a channel of its
// requests that is closed on disconnect.
func (s *supervisor) attachAgent(conn net.Conn) <-chan request {
	handshake := Handshake{PID: os.Getpid(), Capabilities: builtInCapabilities}
	if err := s.parent.CgroupError(); err != nil {
		handshake.CgroupError = err.Error()
	}
	for _, record := range s.records {
		handshake.Tasks = append(handshake.Tasks, record)
	}
	s.agentConn = conn
	s.updates.attach(conn, handshake)

	requests := make(chan request, 64)
	go func() {
		defer close(requests)
		for decoder := json.NewDecoder(conn); ; {
			var req request
			if decoder.Decode(&req) != nil {
				return
			}
			requests <- req
		}
	}()
	return requests
}

func (s *supervisor) handleRequest(req request) {
	switch {
	case req.MaxOutput > 0:
		s.journal.SetMaxSize(req.MaxOutput)
	case req.Start != nil:
		s.addTask(req.Start)
	case req.Stop != nil:
		if t := s.running[*req.Stop]; t != nil {
			t.stop()
		}
	case req.Drop != nil:
		s.dropTask(*req.Drop)
	case req.Input != nil:
		s.handleInput(req.Input)
	case req.Lease != nil:
		s.leaseGuard.setLease(*req.Lease)
	case req.Outage != nil:
		s.leaseGuard.extendLease(*req.Outage)
	case req.Ping:
		s.pinged.Notify()
	case req.Shutdown:
		s.shuttingDown = true
		for _, t := range s.running {
			t.shutDown()
		}
	}
}

func (s *supervisor) addTask(taskSpec *TaskSpec) {
	if _, known := s.records[taskSpec.ID]; known || s.running[taskSpec.ID] != nil || s.shuttingDown {
		return
	}
	t := newTask(s, taskSpec)
	s.records[taskSpec.ID], s.running[taskSpec.ID] = t.record, t
	s.pending = append(s.pending, t)
	s.startPendingTasks()
}

// startPendingTasks starts the pending tasks, unless a dropped task is still running and using the
// resources that they were granted.
func (s *supervisor) startPendingTasks() {
	if len(s.dropping) > 0 {
		return
	}
	for _, t := range s.pending {
		go func() { s.ended <- t.run() }()
	}
	s.pending = nil
}

func (s *supervisor) dropTask(id client.TaskID) {
	delete(s.records, id)
	t := s.running[id]
	if t == nil {
		s.deleteRecord(id)
		return
	}
	t.kill()
	if !slices.Contains(s.pending, t) {
		s.dropping[id] = t
	}
}

func (s *supervisor) handleTaskExit(record TaskRecord) {
	delete(s.running, record.ID)
	delete(s.dropping, record.ID)
	if _, hasRecord := s.records[record.ID]; hasRecord {
		s.records[record.ID] = record
	} else {
		s.deleteRecord(record.ID)
	}
	s.updates.addEnded(record)
	s.startPendingTasks()
}

func (s *supervisor) deleteRecord(id client.TaskID) {
	if err := s.recordStore.remove(id); err != nil {
		s.log.Error("cannot delete task record", "task", FormatTaskID(id), "error", err)
	}
}
