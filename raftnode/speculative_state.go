package raftnode

import (
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/scheduler"
)

// estimatedDecisionBytes approximates the encoded size of one scheduling decision.
const estimatedDecisionBytes = 16

// A SpeculativeState is the committed state plus the effects of the entries in flight and of the
// pending entry, which is the one being built. Nothing read from it may be sent to a client before
// those entries commit.
type SpeculativeState struct {
	state       *fsm.State
	scheduler   *scheduler.Scheduler
	lastSeq     uint64   // the sequence number of the last entry proposed
	lastEntryAt fsm.Time // the cluster time of that entry

	pendingCommands   []*record.Command
	pendingBytes      int
	pendingCheckpoint bool // the pending entry creates a verification checkpoint
	pendingComparison bool // the replicas will be compared at the pending entry
}

// State returns the speculative state, which the caller must not modify.
func (s *SpeculativeState) State() *fsm.State { return s.state }

// Execute applies command to the speculative state, and adds it to the pending entry unless it is
// rejected or changes nothing. It takes ownership of command.
func (s *SpeculativeState) Execute(command *record.Command) (fsm.Result, error) {
	result, err := s.state.Execute(command)
	if !result.Changed {
		return result, err
	}
	s.pendingBytes += command.SizeVT()
	// Consecutive CleanExits commands are merged into one.
	if previousExits, exits := s.lastCommand().GetCleanExits(), command.GetCleanExits(); previousExits != nil && exits != nil {
		previousExits.Append(exits)
	} else {
		s.pendingCommands = append(s.pendingCommands, command)
	}
	return result, err
}

func (s *SpeculativeState) lastCommand() *record.Command {
	if len(s.pendingCommands) == 0 {
		return nil
	}
	return s.pendingCommands[len(s.pendingCommands)-1]
}

// Plan runs the scheduler and adds its decisions to the pending entry. It reports whether the
// scheduler stopped at maxPlanDecisions with work remaining. The Proposer calls it once at the end of
// every entry.
func (s *SpeculativeState) Plan() (hasMore bool) {
	decisions, hasMore := s.scheduler.Plan(maxPlanDecisions)
	s.pendingCommands = appendDecisions(s.pendingCommands, decisions)
	s.pendingBytes += len(decisions) * estimatedDecisionBytes
	return hasMore
}

// PlanUntilIdle calls Plan until the scheduler has no work left, or the pending entry is full.
func (s *SpeculativeState) PlanUntilIdle() {
	for hasMore := s.Plan(); hasMore && s.pendingBytes < maxEntryBytes; {
		hasMore = s.Plan()
	}
}

// appendDecisions appends decisions to commands, and packs consecutive grants of one container each
// into a single Grants command.
func appendDecisions(commands, decisions []*record.Command) []*record.Command {
	var packed *record.Grants
	for _, decision := range decisions {
		grant := decision.GetGrant()
		if len(grant.GetNodes()) != 1 {
			commands, packed = append(commands, decision), nil
			continue
		}
		if packed == nil {
			packed = &record.Grants{}
			commands = append(commands, &record.Command{Op: &record.Command_Grants{Grants: packed}})
		}
		packed.Asks, packed.Nodes = append(packed.Asks, grant.Ask), append(packed.Nodes, grant.Nodes[0])
	}
	return commands
}

// takeEntry returns the pending entry and starts a new one. It returns nil if there is nothing to log.
func (s *SpeculativeState) takeEntry(term uint64) *record.Entry {
	if len(s.pendingCommands) == 0 && !s.pendingCheckpoint && !s.pendingComparison && s.state.Now < s.nextClockEntryTime() {
		return nil
	}
	s.lastSeq++
	s.lastEntryAt = s.state.Now
	entry := &record.Entry{
		Version: s.state.ClusterVersion, Term: term, Seq: s.lastSeq, NowMs: s.state.Now, UnixMs: time.Now().UnixMilli(),
		Commands: s.pendingCommands, VerificationCheckpoint: s.pendingCheckpoint, CompareDigests: s.pendingComparison,
	}
	s.pendingCommands, s.pendingBytes, s.pendingCheckpoint, s.pendingComparison = nil, 0, false, false
	return entry
}
