package client

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVerificationFailsIfAnyReplicaDiffersOrFails(t *testing.T) {
	newValidVerification := func() *Verification {
		return &Verification{Index: 7, Replicas: []Replica{{Name: "s1", Digest: []byte{1}}, {Name: "s2", Digest: []byte{1}}, {Name: "s3", Digest: []byte{1}}}}
	}
	require.NoError(t, newValidVerification().checkReplicas())
	for expectedError, injectFault := range map[string]func(*Replica){
		"the digests at index 7 differ":          func(r *Replica) { r.Digest = []byte{2} },
		"an invariant: node n1 is overcommitted": func(r *Replica) { r.Violations = []string{"node n1 is overcommitted"} },
		": is down":                              func(r *Replica) { r.Digest, r.Err = nil, errors.New("is down") },
	} {
		for i := range newValidVerification().Replicas {
			v := newValidVerification()
			injectFault(&v.Replicas[i])
			require.ErrorContains(t, v.checkReplicas(), expectedError)
			assert.ErrorContains(t, v.checkReplicas(), v.Replicas[i].Name)
		}
	}
}
