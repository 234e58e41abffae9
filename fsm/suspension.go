package fsm

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Revocations names the users, nodes and fleets that were revoked after a state was saved.
type Revocations struct{ Users, Nodes []string }

// RepeatRevocations revokes each name at time unixMs. It is not a logged command: call it between
// PrepareForRestore and SuspendCertificates.
func (s *State) RepeatRevocations(unixMs int64, revocations Revocations) error {
	s.history.unixMs = unixMs
	for index, name := range slices.Concat(revocations.Users, revocations.Nodes) {
		revoke := &record.Revoke{Node: index >= len(revocations.Users), Name: name, UnixMs: unixMs}
		// An event that has no author is visible to every user.
		if _, err := s.Execute(&record.Command{By: "(operator)", Op: &record.Command_Revoke{Revoke: revoke}}); err != nil {
			return err
		}
	}
	return nil
}

// SuspendCertificates suspends every certificate of a user or node that was issued up to unixMs,
// because any of them may have been revoked after this state was saved. It is not a logged command:
// call it once, after PrepareForRestore.
func (s *State) SuspendCertificates(unixMs int64) {
	s.RestoredUnixMs = max(unixMs, s.RestoredUnixMs)
	// A user with an offline certificate has no principal, but an administrator must be able to see
	// whose apps are still running.
	for app := range s.Apps() {
		if !app.State.Ended() && s.Principal(false, app.User) == nil {
			s.putPrincipal(&record.Principal{Name: app.User})
		}
	}
	for _, principal := range slices.Collect(valuesFrom(&s.principals, "")) {
		principal = principal.CloneVT()
		principal.Suspended, principal.ConfirmedKeyIds = !principal.Revoked, nil
		s.putPrincipal(principal)
	}
	for _, subject := range slices.Collect(s.PrincipalSubjects()) {
		subject = subject.CloneVT()
		for _, certificate := range subject.Certificates {
			certificate.Authority = ""
		}
		s.putSubject(subject)
	}
	// A lost node has no tasks to reconcile, and may since have been decommissioned, so IsAwaitingAgent
	// must be false for it.
	for _, node := range slices.Collect(s.Nodes()) {
		if node.State == spec.NodeState_NODE_STATE_LOST {
			s.editNode(node.ID).Restored = false
		}
	}
}

// IsAwaitingAgent reports whether the named node was live in the restored state, has not registered
// since, and had the data directory that incarnation identifies.
func (s *State) IsAwaitingAgent(nodeName, incarnation string) bool {
	node := s.NodeByName(nodeName)
	return node != nil && node.Restored && node.HasDirectoryOf(incarnation)
}

func (s *State) applyConfirmCertificate(command *record.ConfirmCertificate) error {
	subject := command.GetSubject()
	old := s.Principal(subject.GetNode(), subject.GetName())
	switch {
	case command.GetEpoch() < old.GetEpoch():
		return rejectf(FailedPrecondition, "the certificate of %s with key %s has been revoked, so it cannot be confirmed", subject.GetName(), command.GetKeyId())
	case slices.Contains(old.GetConfirmedKeyIds(), command.GetKeyId()) && command.GetEpoch() == old.GetEpoch():
		return errNoChange
	}
	principal, err := s.newEnrolledPrincipal(subject)
	if err != nil {
		return err
	}
	// A higher epoch proves a revocation that the restored state lacks.
	s.changes.Revoked = s.changes.Revoked || command.Epoch > principal.Epoch
	principal.Epoch, principal.ConfirmedKeyIds = command.Epoch, append(slices.Clip(principal.ConfirmedKeyIds), command.KeyId)
	s.putPrincipal(principal)
	if subject.Node {
		s.recordCallerEvent(&spec.Event{Kind: spec.Event_KIND_NODE_CONFIRMED, Node: subject.Name, Detail: command.KeyId})
	} else {
		s.recordCallerEvent(&spec.Event{Kind: spec.Event_KIND_USER_CONFIRMED, User: subject.Name, Detail: command.KeyId})
	}
	return nil
}

// AddRestoredAdmin records the administrator to whom a restore issues a certificate. Like
// SuspendCertificates, it is not a logged command.
func (s *State) AddRestoredAdmin(name string) {
	s.putPrincipal(&record.Principal{Name: name, Admin: true, Epoch: s.Principal(false, name).GetEpoch()})
}
