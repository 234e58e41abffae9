package agent

import (
	"context"
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/internal/wait"
)

const (
	// recoveryPassCount is how many times in a row a failing check must pass before it counts as passing.
	recoveryPassCount = 3
	// maxRecoveryInterval limits the time between those passes.
	maxRecoveryInterval = 2 * time.Second
	// reasonUpdateInterval is the least time between changes of a failing check's reason. Each change
	// is committed, and a script's output may include a measurement.
	reasonUpdateInterval = 10 * time.Minute
)

// A healthMonitor reports the results of one periodic check to a nodeHealth, with hysteresis. It is
// safe for concurrent use.
type healthMonitor struct {
	health   *nodeHealth
	check    healthCheck
	interval time.Duration

	mu         sync.Mutex
	isFailing  bool
	passCount  int // passes since the last failure
	reportTime time.Time
}

// record adds one result of the check.
func (m *healthMonitor) record(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		if m.passCount++; !m.isFailing || m.passCount >= recoveryPassCount {
			m.isFailing = false
			m.health.setResult(m.check, nil)
		}
		return
	}
	if !m.isFailing || time.Since(m.reportTime) >= reasonUpdateInterval {
		m.reportTime = time.Now()
		m.health.setResult(m.check, err)
	}
	m.isFailing, m.passCount = true, 0
}

// failUntilFirstResult reports err, without hysteresis, unless a result has been recorded.
func (m *healthMonitor) failUntilFirstResult(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.isFailing && m.passCount == 0 {
		m.health.setResult(m.check, err)
	}
}

// failAfter records err unless stop is called within timeout. It covers a check that blocks in the kernel.
func (m *healthMonitor) failAfter(timeout time.Duration, err error) (stop func() bool) {
	return time.AfterFunc(timeout, func() { m.record(err) }).Stop
}

func (m *healthMonitor) getState() (isFailing bool, nextDelay time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isFailing && m.passCount > 0 {
		return true, min(m.interval, maxRecoveryInterval)
	}
	return m.isFailing, m.interval
}

// run records a result of runCheck after each interval, until ctx ends. A notification of trigger
// shortens the interval to at most maxRecoveryInterval. trigger may be nil.
func (m *healthMonitor) run(ctx context.Context, trigger wait.Signal, runCheck func(isFailing bool) error) {
	for {
		isFailing, delay := m.getState()
		minDelay := min(delay, maxRecoveryInterval)
		if wait.Sleep(ctx, minDelay) != nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-trigger:
		case <-time.After(delay - minDelay):
		}
		if err := runCheck(isFailing); ctx.Err() == nil {
			m.record(err)
		}
	}
}
