package raftnode

import (
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// minRepeatInterval is the minimum time between two log lines with the same message.
const minRepeatInterval = 10 * time.Second

// A rateLimitedLogger suppresses repeats of Raft's warnings and errors. Raft logs the same message
// several times per second for each peer that is down.
type rateLimitedLogger struct {
	hclog.Logger
	mu           sync.Mutex
	lastLoggedAt map[string]time.Time // by message; bounded because Raft's messages are constants
}

func newRateLimitedLogger(parent hclog.Logger) hclog.Logger {
	return &rateLimitedLogger{Logger: parent.Named("raft"), lastLoggedAt: map[string]time.Time{}}
}

// Info limits only the two messages that Raft repeats while there is no quorum.
func (l *rateLimitedLogger) Info(message string, args ...any) {
	if message == "entering candidate state" || strings.HasPrefix(message, "pre-vote campaign failed") {
		l.logUnlessRecent(hclog.Info, message, args)
		return
	}
	l.Logger.Info(message, args...)
}

func (l *rateLimitedLogger) Warn(message string, args ...any) {
	l.logUnlessRecent(hclog.Warn, message, args)
}

func (l *rateLimitedLogger) Error(message string, args ...any) {
	l.logUnlessRecent(hclog.Error, message, args)
}

func (l *rateLimitedLogger) logUnlessRecent(level hclog.Level, message string, args []any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.lastLoggedAt[message]) > minRepeatInterval {
		l.lastLoggedAt[message] = time.Now()
		l.Log(level, message, args...)
	}
}
