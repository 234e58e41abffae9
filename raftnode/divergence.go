package raftnode

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/raftnode/internal/logstore"
	"github.com/bobbin-sched/bobbin/raftnode/internal/transport"
)

// The leader periodically compares the digests of all replicas, and commits the result. A digest
// covers the whole state, so it also reveals a wrong object that no entry has touched, and it adds
// nothing to the cost of an entry.

const (
	minComparisonInterval = 5 * time.Second
	maxComparisonInterval = 10 * time.Minute
	// comparisonIntervalFactor is the ratio of the interval to the time that hashing takes, which
	// bounds the share of CPU time that a large state costs.
	comparisonIntervalFactor = 20
	// maxComparisonLag is how far a replica may be behind the leader, and still be compared.
	maxComparisonLag = 2 * time.Second
)

var errNoComparedState = errors.New("this replica has not retained its state at the requested sequence number")

// runComparisonLoop compares the replicas periodically, until the Proposer stops.
func (p *Proposer) runComparisonLoop() {
	for interval := minComparisonInterval; wait.Sleep(p.ctx, interval) == nil; {
		hashDuration, err := p.compareReplicas()
		if err != nil && p.ctx.Err() == nil {
			p.node.logger.Warn("cannot compare the replicas", "cause", err)
		}
		interval = min(max(comparisonIntervalFactor*hashDuration, minComparisonInterval), maxComparisonInterval)
	}
}

// compareReplicas compares the replicas that respond, and commits any change to State.Divergence. It
// returns how long the local replica took to hash.
func (p *Proposer) compareReplicas() (hashDuration time.Duration, _ error) {
	var seq uint64
	err := p.Propose(p.ctx, func(speculative *SpeculativeState) error {
		if speculative.state.ClusterVersion >= fsm.Version2 {
			speculative.pendingComparison, seq = true, speculative.lastSeq+1
		}
		return nil
	})
	if err != nil || seq == 0 {
		return 0, err
	}
	leadership := p.node.getLeadership()
	digests, hashDuration := p.collectDigests(leadership.Members, seq)
	var previous *record.Divergence
	p.node.ReadState(func(state *fsm.State) { previous = state.Divergence })
	updated := updateDivergence(previous, leadership, digests)
	if slices.Equal(updated.Diverged, previous.GetDiverged()) && slices.Equal(updated.Disputed, previous.GetDisputed()) {
		return hashDuration, nil
	}
	p.node.logger.Warn("the set of replicas that differ has changed", "diverged", updated.Diverged, "disputed", updated.Disputed)
	return hashDuration, p.Propose(p.ctx, func(speculative *SpeculativeState) error {
		_, err := speculative.Execute(&record.Command{Op: &record.Command_SetDivergence{SetDivergence: updated}})
		return err
	})
}

// collectDigests returns the digest at seq of each member that responds in time, by name.
func (p *Proposer) collectDigests(members []Member, seq uint64) (digests map[string]transport.Digest, hashDuration time.Duration) {
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	digests = map[string]transport.Digest{}
	var mu sync.Mutex
	addDigest := func(name string, digest transport.Digest, err error) {
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			digests[name] = digest
		}
	}
	var requests sync.WaitGroup
	for _, member := range members {
		if member.Name != p.node.options.Name {
			requests.Go(func() {
				digest, err := p.node.transport.FetchDigest(ctx, transport.Peer(member), seq)
				addDigest(member.Name, digest, err)
			})
		}
	}
	start := time.Now()
	digest, err := p.node.computeDigest(ctx, seq)
	addDigest(p.node.options.Name, digest, err)
	hashDuration = time.Since(start)
	const maxPeerSlowdown = 4
	defer time.AfterFunc(maxComparisonLag+maxPeerSlowdown*hashDuration, cancel).Stop()
	requests.Wait()
	return digests, hashDuration
}

// updateDivergence returns previous, updated with one comparison. A diverged server stays so until it
// is removed. A disputed one stays so until it is compared with a majority.
func updateDivergence(previous *record.Divergence, leadership Leadership, digests map[string]transport.Digest) *record.Divergence {
	voters, voteCounts := leadership.listVoters(), map[transport.Digest]int{}
	distinctDigests, hasMajority := map[transport.Digest]bool{}, false
	for name, digest := range digests {
		distinctDigests[digest] = true
		if indexOfMember(voters, name) >= 0 {
			voteCounts[digest]++
			hasMajority = hasMajority || voteCounts[digest] >= getQuorumSize(voters)
		}
	}
	updated := &record.Divergence{}
	for _, member := range leadership.Members {
		digest, hasResponded := digests[member.Name]
		switch isDecided := hasResponded && hasMajority; {
		case slices.Contains(previous.GetDiverged(), member.Name), isDecided && voteCounts[digest] < getQuorumSize(voters):
			updated.Diverged = append(updated.Diverged, member.Name)
		case isDecided:
		case slices.Contains(previous.GetDisputed(), member.Name), hasResponded && len(distinctDigests) > 1:
			updated.Disputed = append(updated.Disputed, member.Name)
		}
	}
	slices.Sort(updated.Diverged)
	slices.Sort(updated.Disputed)
	return updated
}

// computeDigest returns the digest of the state after the entry with sequence number seq, which must
// be the latest one with CompareDigests set.
func (r *replica) computeDigest(ctx context.Context, seq uint64) (transport.Digest, error) {
	state, err := r.takeComparedState(ctx, seq)
	if err != nil {
		return transport.Digest{}, err
	}
	hash := sha256.New()
	err = state.WriteCanonical(newThrottledWriter(ctx, hash))
	return transport.Digest(hash.Sum(nil)), err
}

// takeComparedState waits for the entry with sequence number seq, and releases the state retained at it.
func (r *replica) takeComparedState(ctx context.Context, seq uint64) (*fsm.State, error) {
	ctx, cancel := context.WithTimeout(ctx, maxComparisonLag)
	defer cancel()
	for {
		r.stateMu.Lock()
		state, appliedSeq, changed := r.comparedState, r.state.Seq, r.checkpointsChanged.Changed()
		isRetained := state != nil && state.Seq == seq
		if isRetained {
			r.comparedState = nil
		}
		r.stateMu.Unlock()
		switch {
		case isRetained:
			return state, nil
		case appliedSeq >= seq:
			return nil, errNoComparedState
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// haltIfDivergedLocked stops this server if the committed state lists it as diverged. Declining to
// lead would not be enough, because Raft could still elect it and send its snapshot to a peer.
func (r *replica) haltIfDivergedLocked() error {
	if !r.state.IsServerDiverged(r.serverName) {
		return nil
	}
	return r.haltLocked(fmt.Errorf("this server's replica has diverged from a majority of the servers, "+
		"because of faulty hardware or a bug in Bobbin; %s", logstore.ReplaceAdvice))
}
