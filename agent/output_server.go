package agent

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bobbin-sched/bobbin/agent/internal/journal"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// An outputServer answers the leader's requests for pages of the output journals.
type outputServer struct {
	dir    string
	leader api.AgentsClient
	log    hclog.Logger

	mu      sync.Mutex
	readers map[wait.Signal]uint64 // the app that each blocked reader is waiting for
}

func newOutputServer(dir string, leader api.AgentsClient, log hclog.Logger) *outputServer {
	return &outputServer{dir: dir, leader: leader, log: log, readers: map[wait.Signal]uint64{}}
}

// notifyReaders wakes the readers that are waiting for output from any of apps.
func (o *outputServer) notifyReaders(apps []uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for reader, app := range o.readers {
		if slices.Contains(apps, app) {
			reader.Notify()
		}
	}
}

var pageBufferPool = sync.Pool{New: func() any { return new([journal.PageSize]byte) }}

// handleRead reads the requested page and sends it to the leader.
func (o *outputServer) handleRead(ctx context.Context, request *api.ReadOutput) {
	if request.Offset == 0 && request.TailLines > 0 {
		request.Offset = journal.FindLinesOffset(o.dir, request.App, request.TailLines, request.Task)
	} else if request.Offset == 0 && request.Tail > 0 {
		request.Offset = journal.FindTailOffset(o.dir, request.App, request.Tail)
	}
	var buffer []byte
	if request.WaitMs == 0 { // a blocking read would hold the buffer for long and use little of it
		pooled := pageBufferPool.Get().(*[journal.PageSize]byte)
		defer pageBufferPool.Put(pooled)
		buffer = pooled[:]
	}
	page := o.waitForPage(ctx, request, buffer)
	if request.WaitMs > 0 && page.SizeVT() > api.SmallPageBytes {
		page = &api.OutputPage{Next: request.Offset, More: true}
	}
	page.Id = request.Id
	if _, err := o.leader.PutOutput(ctx, page); err != nil {
		o.log.Debug("cannot deliver a page of output", "error", err) // the reader retries
	}
}

// waitForPage returns the requested page once it has output or a gap, or after request.WaitMs.
func (o *outputServer) waitForPage(ctx context.Context, request *api.ReadOutput, buffer []byte) *api.OutputPage {
	newOutput := wait.NewSignal()
	o.mu.Lock()
	o.readers[newOutput] = request.App
	o.mu.Unlock()
	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.readers, newOutput)
	}()

	ctx, cancel := context.WithTimeout(ctx, time.Duration(request.WaitMs)*time.Millisecond)
	defer cancel()
	for offset := request.Offset; ; {
		page, err := journal.Read(o.dir, request.App, offset, journal.ReadOptions{Task: request.Task, Timestamps: request.Timestamps}, buffer)
		if err != nil {
			page.Gap = spec.Truncate("the node cannot read the output journal: "+err.Error(), spec.MaxMessageBytes)
		}
		if len(page.Output) > 0 || page.More || page.Gap != "" {
			return page
		}
		select {
		case <-newOutput:
			offset = page.Next
		case <-ctx.Done():
			return page
		}
	}
}
