package agent

import "github.com/bobbin-sched/bobbin/rpc/api"

// WriteInput implements client.InputWriter.
func (r *runner) WriteInput(order *api.WriteInput) {
	r.mu.Lock()
	conn := r.supervisor
	r.mu.Unlock()
	// A large write blocks until the supervisor reads it. The client orders its writes by waiting for
	// each acknowledgment.
	r.workers.Go(func() { conn.WriteInput(order) })
}

// sendInputAcks forwards the supervisor's acknowledgments to the leader, in the background.
func (r *runner) sendInputAcks(acks []*api.AckInputRequest) {
	for _, ack := range acks {
		r.workers.Go(func() {
			if _, err := r.output.leader.AckInput(r.ctx, ack); err != nil {
				r.options.Log.Debug("cannot acknowledge a task's input", "error", err) // the writer retries
			}
		})
	}
}
