package transport

import (
	"context"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRefusedConnectionWithoutPriorConnectionIsNotCrash(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	dialCount := 0
	config := Config{LeaderTimeout: time.Second, Dial: func(context.Context, Peer) (net.Conn, error) {
		if dialCount++; dialCount == 5 {
			cancel()
		}
		return nil, syscall.ECONNREFUSED
	}}
	transport := &Transport{config: config, verifier: newPeerVerifier(config)}
	assert.False(t, transport.MonitorLeader(ctx, Peer{Name: "leader"}))
}
