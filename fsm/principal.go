package fsm

import (
	"iter"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// principalKey gives nodes and users separate namespaces. User keys sort last, which UsersFrom
// relies on.
func principalKey(isNode bool, name string) string {
	if isNode {
		return "node " + name
	}
	return "user " + name
}

// Principal returns the node or user with the given name, or nil if it was never enrolled or
// revoked. A name with no Principal may still have a valid certificate, issued directly by the
// operator's certificate authority.
func (s *State) Principal(isNode bool, name string) *record.Principal {
	return getOrZero(&s.principals, principalKey(isNode, name))
}

// UsersFrom yields the user principals in name order, starting at name.
func (s *State) UsersFrom(name string) iter.Seq[*record.Principal] {
	return valuesFrom(&s.principals, principalKey(false, name))
}

func (s *State) putPrincipal(principal *record.Principal) {
	s.principals.Set(principalKey(principal.Node, principal.Name), principal)
}

// NewCertificateEpoch returns the epoch for a certificate that is issued now. After a restore it
// exceeds the epochs that the state lacks, so that confirming an older certificate of the same name
// does not revoke this one.
func (s *State) NewCertificateEpoch(isNode bool, name string) uint64 {
	return max(s.Principal(isNode, name).GetEpoch(), uint64(s.RestoredUnixMs))
}

func (s *State) applyEnroll(command *record.Enroll, result *Result) error {
	principal, err := s.newEnrolledPrincipal(command)
	if err != nil {
		return err
	}
	result.ID = s.NewCertificateEpoch(command.Node, command.Name)
	s.putPrincipal(principal)
	s.recordCallerEvent(newEnrollmentEvent(command))
	if command.Node {
		s.allowNodeToRejoin(command.Name)
	}
	return nil
}

// newEnrolledPrincipal returns the principal that results from giving subject a valid certificate.
func (s *State) newEnrolledPrincipal(subject *record.Enroll) (*record.Principal, error) {
	old := s.Principal(subject.Node, subject.Name)
	switch {
	case old == nil && s.principals.Len() >= spec.MaxPrincipals:
		return nil, rejectf(LimitExceeded, "the cluster has reached its limit of %d users and nodes; use one wildcard certificate, such as web-*, for many nodes",
			spec.MaxPrincipals)
	case old != nil && !old.Revoked && !old.Suspended && (old.Admin != subject.Admin || !slices.Equal(old.Groups, subject.Groups)):
		// The first certificate stays valid, so a second one would only appear to remove
		// privileges.
		return nil, rejectf(FailedPrecondition, "%s already has a certificate with another role or other groups; run `bobbin user revoke %[1]s --keep-apps` first",
			subject.Name)
	}
	return &record.Principal{
		Node: subject.Node, Name: subject.Name, Admin: subject.Admin, Groups: subject.Groups, Epoch: old.GetEpoch(), ConfirmedKeyIds: old.GetConfirmedKeyIds(),
	}, nil
}

func (s *State) applyRevoke(command *record.Revoke, result *Result) error {
	// Incrementing is not enough after a restore from a backup, which lacks the latest epochs. The
	// current Unix time exceeds those too.
	epoch := max(s.NewCertificateEpoch(command.Node, command.Name)+1, uint64(max(command.UnixMs, 0)))
	s.putPrincipal(&record.Principal{Node: command.Node, Name: command.Name, Epoch: epoch, Revoked: true})
	s.subjects.Delete(principalKey(command.Node, command.Name))
	s.changes.Revoked = true
	s.recordCallerEvent(newRevocationEvent(command))

	switch node := s.NodeByName(command.Name); {
	case command.Node && node != nil && s.HasFencedTasks(node):
		// Its agent may be unreachable, and its tasks still running. It cannot renew their lease, so
		// the node expires.
		if node.State == spec.NodeState_NODE_STATE_READY {
			return s.applySetNodeState(&record.SetNodeState{Node: uint32(node.ID), State: spec.NodeState_NODE_STATE_SILENT})
		}
	case command.Node && node != nil && node.State != spec.NodeState_NODE_STATE_LOST:
		return s.applySetNodeState(&record.SetNodeState{Node: uint32(node.ID), State: spec.NodeState_NODE_STATE_LOST})
	case !command.Node && !command.KeepApps:
		result.ID = s.killUserApps(command.Name)
	}
	return nil
}

func (s *State) killUserApps(user string) (killedCount uint64) {
	// Ending an app can evict an old one, so collect the apps before modifying the table.
	for _, app := range slices.Collect(s.Apps()) {
		if app.User == user && !app.State.Ended() {
			s.endApp(s.editApp(app.ID), spec.AppState_APP_STATE_KILLED, "killed because "+user+" was revoked", 0)
			killedCount++
		}
	}
	return killedCount
}
