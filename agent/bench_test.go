package agent

import (
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// benchmarkTrue times batches of tasks that run `true`, from the first launch to the last exit.
func benchmarkTrue(b *testing.B, batchSize int) {
	b.Helper()
	f := newFixture(b)
	exits := make(chan client.TaskID, batchSize)
	f.runner.mu.Lock()
	f.runner.onExit = func(id client.TaskID, _ *spec.Exit) { exits <- id }
	f.runner.mu.Unlock()
	for b.Loop() {
		for range batchSize {
			f.launch([]string{"true"})
		}
		for range batchSize {
			f.runner.Drop(<-exits)
		}
	}
}

func BenchmarkOneTask(b *testing.B)         { benchmarkTrue(b, 1) }
func BenchmarkTwoHundredTasks(b *testing.B) { benchmarkTrue(b, 200) }

// BenchmarkMemory reports the supervisor's resident memory per running task.
func BenchmarkMemory(b *testing.B) {
	const taskCount = 1000
	for b.Loop() {
		f := newFixture(b)
		residentKiB := func() float64 {
			info, err := (&process.Process{Pid: int32(f.supervisorPID())}).MemoryInfo()
			require.NoError(b, err)
			return float64(info.RSS) / 1024
		}
		f.waitForSuccess(f.launchShell("true"))
		idleKiB := residentKiB()
		for range taskCount {
			f.launchShell("echo; exec sleep 600")
		}
		require.Eventually(b, func() bool { return len(f.readPage(&api.ReadOutput{App: 1}).Output) == taskCount }, testTimeout, 100*time.Millisecond)
		time.Sleep(3 * time.Second)
		b.ReportMetric(idleKiB, "idle-KiB")
		b.ReportMetric((residentKiB()-idleKiB)/taskCount, "KiB/task")
	}
}
