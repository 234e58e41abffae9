package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// auditTimeout limits how long a replica may take to reach the verification checkpoint and
	// check its state.
	auditTimeout = 45 * time.Second
	// maxVerifyAttempts limits the verification checkpoints that one call to Verify creates.
	maxVerifyAttempts = 5
)

// A Verification is the result of [Client.Verify]: the state of every replica at one log index.
type Verification struct {
	// Index is the log index of the verification checkpoint.
	Index    uint64
	Replicas []Replica
}

// A Replica is one server's result in a [Verification].
type Replica struct {
	Name string
	// Digest is the hash of the server's state at the verification checkpoint.
	Digest []byte
	// Violations describes the invariants that do not hold in that state.
	Violations []string
	// Err is the reason that the server returned no digest, or nil.
	Err error
}

// Verify checks that all replicas have the same state digest at one log index, and that the
// invariants hold in each. It returns a nil error only if they do. The Verification is nil only if
// the leader could not create a verification checkpoint. Verify waits up to [Options.CallTimeout]
// for a server that is down.
func (c *Client) Verify(ctx context.Context) (*Verification, error) {
	for attempt := 1; ; attempt++ {
		checkpoint, err := c.Cluster.Mark(ctx, &api.MarkRequest{})
		if err != nil {
			return nil, err
		}
		servers := c.Servers()
		v := &Verification{Index: checkpoint.Index, Replicas: make([]Replica, len(servers))}
		var audits sync.WaitGroup
		for i, server := range servers {
			audits.Go(func() {
				audit, err := c.auditReplica(ctx, server, checkpoint.Index)
				v.Replicas[i] = Replica{server.Name, audit.GetDigest(), audit.GetViolations(), err}
			})
		}
		audits.Wait()

		// A replica that caught up by installing a snapshot never applied the checkpoint's entry.
		missedCheckpoint := slices.ContainsFunc(v.Replicas, func(r Replica) bool { return status.Code(r.Err) == codes.Aborted })
		if !missedCheckpoint || attempt == maxVerifyAttempts {
			return v, v.checkReplicas()
		}
	}
}

// auditReplica requests server's digest and invariant violations at the verification checkpoint at
// index. It retries if the server restarts during the call.
func (c *Client) auditReplica(ctx context.Context, server Server, index uint64) (*api.AuditResponse, error) {
	connectCtx, cancelConnect := context.WithTimeout(ctx, c.options.CallTimeout)
	defer cancelConnect()
	auditCtx, cancelAudit := context.WithTimeout(ctx, auditTimeout)
	defer cancelAudit()
	for {
		var audit *api.AuditResponse
		_, err := server.Cluster.Describe(connectCtx, &api.DescribeRequest{}, grpc.WaitForReady(true))
		connected := err == nil
		if connected {
			audit, err = server.Cluster.Audit(auditCtx, &api.AuditRequest{Index: index})
		}
		switch code := status.Code(err); {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case code == codes.DeadlineExceeded && connected:
			return nil, fmt.Errorf("did not apply and audit log index %d within %s", index, auditTimeout)
		case code == codes.DeadlineExceeded:
			return nil, fmt.Errorf("did not answer at %s within %s", server.Address, c.options.CallTimeout)
		case code != codes.Unavailable:
			return audit, toClientError(err)
		}
		_ = wait.Sleep(connectCtx, retryDelay) // if connectCtx ends, the next Describe fails
	}
}

// checkReplicas returns an error that lists every failed audit, the first invariant violation of
// each replica, and any digest mismatch. It returns nil if there are none.
func (v *Verification) checkReplicas() error {
	var problems, digestDescriptions []string
	var firstDigest []byte
	digestsDiffer := false
	for _, replica := range v.Replicas {
		if replica.Err != nil {
			problems = append(problems, fmt.Sprintf("%s: %v", replica.Name, replica.Err))
			continue
		}
		if len(replica.Violations) > 0 {
			problems = append(problems, fmt.Sprintf("%s violates an invariant: %s", replica.Name, replica.Violations[0]))
		}
		if digestDescriptions == nil {
			firstDigest = replica.Digest
		}
		digestsDiffer = digestsDiffer || !bytes.Equal(replica.Digest, firstDigest)
		digestDescriptions = append(digestDescriptions, fmt.Sprintf("%s has %.6x", replica.Name, replica.Digest))
	}
	if digestsDiffer {
		problems = append(problems, fmt.Sprintf("the digests at index %d differ: %s", v.Index, strings.Join(digestDescriptions, ", ")))
	}
	if problems == nil {
		return nil
	}
	return errors.New("the cluster is not verified: " + strings.Join(problems, "; "))
}
