package fsm

import (
	"iter"
	"slices"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/record"
)

// maxSubjectCertificates bounds the records of one name. A certificate whose record is evicted stays
// valid until the server that issued it is removed.
const maxSubjectCertificates = 256

const masterSubjectPrefix = "master "

// PrincipalSubject returns the name of the subject of a node's or user's certificates, such as
// "user ann".
func PrincipalSubject(isNode bool, name string) string { return principalKey(isNode, name) }

// MasterSubject returns the name of the subject of the certificates of app's masters.
func MasterSubject(app AppID) string { return masterSubjectPrefix + app.String() }

// Subject returns the record of the named subject's certificates, or nil. The holder of an issuer can
// sign any certificate with any date, so only this record shows which ones the cluster really issued.
func (s *State) Subject(name string) *record.Subject { return getOrZero(&s.subjects, name) }

// PrincipalSubjects yields the subjects of nodes and users in name order.
func (s *State) PrincipalSubjects() iter.Seq[*record.Subject] {
	return valuesFrom(&s.subjects, principalKey(true, "")) // masters sort first
}

// FindCertificate returns the record of subject's certificate that has fingerprint, or nil.
func (s *State) FindCertificate(subject, fingerprint string) *record.IssuedCertificate {
	for _, certificate := range s.Subject(subject).GetCertificates() {
		if certificate.Fingerprint == fingerprint {
			return certificate
		}
	}
	return nil
}

// IsRecordStale reports whether certificate has not been accepted since a restore suspended it.
// SuspendCertificates clears its authority, which a later rotation may have changed.
func IsRecordStale(certificate *record.IssuedCertificate) bool { return certificate.Authority == "" }

// IsCertificateRecorded reports whether command would leave the state unchanged. A record moves only
// to the newest authority, so a leftover copy of a reissued certificate does not move it back.
func (s *State) IsCertificateRecorded(command *record.RecordCertificate) bool {
	old, authority := s.FindCertificate(command.GetSubject(), command.GetCertificate().GetFingerprint()), command.GetCertificate().GetAuthority()
	return old != nil && (old.Authority == authority || !IsRecordStale(old) && authority != s.NewestAuthority())
}

func (s *State) applyRecordCertificate(command *record.RecordCertificate) error {
	if command.GetCertificate() == nil {
		return rejectf(InvalidArgument, "the command has no certificate")
	}
	if s.IsCertificateRecorded(command) {
		return errNoChange
	}
	old := s.Subject(command.Subject)
	others := slices.DeleteFunc(slices.Clone(old.GetCertificates()), func(certificate *record.IssuedCertificate) bool {
		return certificate.Fingerprint == command.Certificate.Fingerprint
	})
	s.putSubject(&record.Subject{
		Name:            command.Subject,
		Certificates:    append(others[max(0, len(others)+1-maxSubjectCertificates):], command.Certificate.CloneVT()),
		PredatesRecords: old.GetPredatesRecords(),
	})
	return nil
}

func (s *State) putSubject(subject *record.Subject) { s.subjects.Set(subject.GetName(), subject) }

// addVersion1Subjects creates a subject for each user, node and running master that may hold a
// certificate from Version1, which recorded none. It does nothing at a later version.
func (s *State) addVersion1Subjects() {
	if s.ClusterVersion > Version1 {
		return
	}
	add := func(name string) { s.putSubject(&record.Subject{Name: name, PredatesRecords: true}) }
	var fleetPrefixes []string
	for principal := range valuesFrom(&s.principals, "") {
		if prefix, isFleet := strings.CutSuffix(principal.Name, "*"); isFleet && principal.Node {
			fleetPrefixes = append(fleetPrefixes, prefix)
		}
		if !principal.Revoked {
			add(principalKey(principal.Node, principal.Name))
		}
	}
	// A node without a principal has a certificate from the root authority, which a server may have renewed.
	for node := range s.Nodes() {
		name := node.Spec.Name
		if s.Principal(true, name) == nil && !slices.ContainsFunc(fleetPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			add(principalKey(true, name))
		}
	}
	for app := range s.Apps() {
		if app.Master != 0 {
			add(MasterSubject(app.ID))
		}
	}
}

func newSubjectItem(subject *record.Subject) *record.Item {
	return &record.Item{Item: &record.Item_Subject{Subject: subject}}
}
