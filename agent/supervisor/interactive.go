package supervisor

import (
	"errors"
	"math"
	"os"
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/agent/internal/process"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// inputWriteTimeout is how long a write waits for the task to read, before it is acknowledged in part.
// It must be shorter than the leader's timeout for a reply.
const inputWriteTimeout = 2 * time.Second

// An inputRequest is an api.WriteInput order in the supervisor's protocol.
type inputRequest struct {
	OrderID uint64                 `json:"order"`
	Task    client.TaskID          `json:"task"`
	Request *api.WriteInputRequest `json:"request"`
}

// WriteInput passes order to its task. A later Update has the acknowledgment.
func (c *Conn) WriteInput(order *api.WriteInput) {
	c.send(request{Input: &inputRequest{order.Id, client.TaskIDFromProto(order.Task), order.Request}})
}

// handleInput executes and acknowledges input in the background, because the task may not be reading.
func (s *supervisor) handleInput(input *inputRequest) {
	t := s.running[input.Task]
	go func() {
		ack := &api.AckInputRequest{Id: input.OrderID, Response: &api.WriteInputResponse{}}
		if t != nil && t.Interactive && input.Request != nil {
			ack.Response = t.interaction.handleRequest(input.Request)
		}
		s.updates.modify(func(update *Update) { update.InputAcks = append(update.InputAcks, ack) })
	}()
}

// An interaction is the supervisor's end of an interactive task's input, and the flow control of its
// output. It counts the input's bytes, so a client can resend them after the failure of any process in
// between.
type interaction struct {
	isTerminal bool

	mu           sync.Mutex
	input        *os.File // a pipe, or a terminal's master; nil unless the task is running
	terminal     *terminal
	outputSize   uint64
	outputLimit  uint64 // 0 means none
	limitChanged wait.Broadcast

	writeMu     sync.Mutex // held while a write blocks
	inputSize   uint64
	isInputDone bool
	isInLine    bool // the input so far ends inside a line
}

// startInteractive starts the task's process on a terminal, or with a pipe as its standard input.
func (t *task) startInteractive() (*process.Process, []*pipeReader, error) {
	if t.Terminal != nil {
		return t.startOnTerminal()
	}
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = readEnd.Close() }()
	command := t.Command
	command.Stdin = readEnd
	_ = chownToAccount(readEnd, command.Credential) // lets it open /dev/stdin; macOS neither allows nor needs this
	p, readers, err := t.startWithPipes(command)
	if err != nil {
		return nil, nil, errors.Join(err, writeEnd.Close())
	}
	t.interaction.open(writeEnd, nil)
	return p, readers, nil
}

func chownToAccount(file *os.File, credential *process.Credential) error {
	if credential == nil {
		return nil
	}
	return file.Chown(int(credential.UID), -1)
}

func (i *interaction) open(input *os.File, terminal *terminal) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.input, i.terminal = input, terminal
}

// close also interrupts a blocked write.
func (i *interaction) close() {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.terminal != nil {
		i.terminal.close()
	} else {
		_ = i.input.Close() // fails if the input has already ended
	}
	i.input, i.terminal = nil, nil
}

func (i *interaction) handleRequest(request *api.WriteInputRequest) *api.WriteInputResponse {
	input := i.applyControls(request.WindowSize, request.OutputLimit)
	if input == nil {
		return &api.WriteInputResponse{}
	}
	if len(request.Data) == 0 && !request.Eof {
		return &api.WriteInputResponse{Delivered: true} // it must not wait for a blocked write
	}
	deadline := time.Now().Add(inputWriteTimeout)
	i.writeMu.Lock()
	defer i.writeMu.Unlock()
	if end := request.Offset + uint64(len(request.Data)); !i.isInputDone && request.Offset <= i.inputSize && i.inputSize <= end {
		_ = input.SetWriteDeadline(deadline) // if the file is closed, the write fails too
		err := i.writeLocked(input, request.Data[i.inputSize-request.Offset:], request.Eof)
		i.isInputDone = (err != nil || request.Eof) && !errors.Is(err, os.ErrDeadlineExceeded)
	}
	return &api.WriteInputResponse{Delivered: true, Offset: i.inputSize, Closed: i.isInputDone}
}

func (i *interaction) writeLocked(input *os.File, data []byte, isLast bool) error {
	n, err := input.Write(data)
	if n > 0 {
		i.inputSize, i.isInLine = i.inputSize+uint64(n), data[n-1] != '\n'
	}
	switch {
	case err != nil || !isLast:
		return err
	case i.isTerminal:
		return writeTerminalEOF(input, i.isInLine)
	}
	return input.Close()
}

// applyControls returns the task's input, or nil if the task is not running.
func (i *interaction) applyControls(size *spec.WindowSize, outputLimit uint64) *os.File {
	i.mu.Lock()
	defer i.mu.Unlock()
	if size != nil && i.terminal != nil {
		_ = i.terminal.resize(size) // cannot fail on an open terminal
	}
	if outputLimit > i.outputLimit {
		i.outputLimit = outputLimit
		i.limitChanged.Notify()
	}
	return i.input
}

func (i *interaction) removeOutputLimit() { i.applyControls(nil, math.MaxUint64) }

// throttleOutput counts size more bytes of output, and blocks while the total is at the limit.
func (i *interaction) throttleOutput(size int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for i.outputSize += uint64(size); i.outputLimit != 0 && i.outputSize >= i.outputLimit; i.mu.Lock() {
		changed := i.limitChanged.Changed()
		i.mu.Unlock()
		<-changed
	}
}
