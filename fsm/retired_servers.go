package fsm

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// IsServerRetired reports whether server has been removed from the cluster. Its name cannot be reused.
func (s *State) IsServerRetired(server string) bool { return slices.Contains(s.retiredServers, server) }

// RetiredServers returns the names of the servers that have been removed from the cluster.
func (s *State) RetiredServers() []string { return slices.Clone(s.retiredServers) }

func (s *State) applyRetireServer(server string) error {
	if s.IsServerRetired(server) {
		return errNoChange
	}
	s.retiredServers = append(s.RetiredServers(), server)
	if s.ClusterVersion >= Version2 {
		s.revokeServerKeys(s.IsServerRetired)
		s.retireTokenSecret()
	}
	s.recordCallerEvent(&spec.Event{Kind: spec.Event_KIND_SERVER_REMOVED, Server: server})
	return nil
}
