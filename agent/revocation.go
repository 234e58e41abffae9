package agent

import "crypto/rand"

// discardID gives the directory of a revoked agent a new ID. A cluster that is restored from an earlier
// state lacks the revocation, and would readmit the agent if it presented the old one.
func (d *agentDirectory) discardID() error {
	d.state.ID = rand.Text()
	return d.saveState()
}
