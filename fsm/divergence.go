package fsm

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/record"
)

// IsServerDiverged reports whether the replica of server has differed from a majority of the voters.
func (s *State) IsServerDiverged(server string) bool {
	return slices.Contains(s.Divergence.GetDiverged(), server)
}

func (s *State) applySetDivergence(divergence *record.Divergence) error {
	if len(divergence.GetDiverged())+len(divergence.GetDisputed()) == 0 {
		divergence = nil
	}
	if divergence.EqualVT(s.Divergence) {
		return errNoChange
	}
	s.Divergence = divergence
	return nil
}
