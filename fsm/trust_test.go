package fsm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
)

func TestRecoveryRevokesOtherServersAndKeepsCertificateRecords(t *testing.T) {
	h, ann := newHarness(t), fsm.PrincipalSubject(false, "ann")
	h.mustExecute(&record.Command{Op: &record.Command_RegisterServerKeys{RegisterServerKeys: &record.RegisterServerKeys{
		Servers: []*record.ServerKeys{{Server: "s1", Key: "key-1", IssuerKey: "issuer-1"}, {Server: "s2", Key: "key-2", IssuerKey: "issuer-2"}},
	}}})
	h.mustExecute(&record.Command{Op: &record.Command_RecordCertificate{RecordCertificate: &record.RecordCertificate{
		Subject: ann, Certificate: &record.IssuedCertificate{Fingerprint: "first", Authority: "root"},
	}}})
	clone := h.Clone()

	h.RevokeServersExcept("s1")
	h = h.reloadFromSnapshot()
	assert.True(t, h.Trust().Enforced)
	assert.Equal(t, []string{"key-2", "issuer-2"}, h.Trust().RevokedKeys)
	assert.Len(t, h.Trust().Servers, 1)
	assert.NotNil(t, h.FindCertificate(ann, "first"))
	assert.Len(t, clone.Trust().Servers, 2, "a clone must not change")

	h.mustExecute(&record.Command{Op: &record.Command_Revoke{Revoke: &record.Revoke{Name: "ann"}}})
	assert.Nil(t, h.Subject(ann))
}
