package job

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A noteRecorder is a Display that supports only ShowNote.
type noteRecorder struct {
	Display
	notes []string
}

func (r *noteRecorder) ShowNote(note string) { r.notes = append(r.notes, note) }

func TestCleanupTimesOutOnlyAfterInterrupt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var display noteRecorder
		ctx, interrupt := context.WithCancel(t.Context())
		cleanupCtx, stop := newCleanupContext(ctx, &display)
		time.Sleep(100 * cleanupTimeout)
		interrupt()
		time.Sleep(cleanupTimeout / 2)
		require.NoError(t, cleanupCtx.Err())

		<-cleanupCtx.Done()
		stop()
		require.ErrorIs(t, context.Cause(cleanupCtx), ErrInterrupted)
		require.Len(t, display.notes, 2)
		assert.Contains(t, display.notes[0], "interrupt again")
		assert.Contains(t, display.notes[1], "master_expiry")
	})
}
