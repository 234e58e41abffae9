package raftnode

import "crypto/rand"

// lineageLength is the length of the prefix of a cluster ID that a recovery keeps. A restore replaces
// the whole ID.
const lineageLength = 13

func getLineage(clusterID string) string { return clusterID[:min(len(clusterID), lineageLength)] }

// newRecoveredClusterID returns the ID that replaces clusterID in a recovery.
func newRecoveredClusterID(clusterID string) string {
	return getLineage(clusterID) + rand.Text()[lineageLength:]
}

// IsSameLineage reports whether two cluster IDs are equal but for recoveries. The survivor of a
// recovery keeps its certificates, which name the earlier ID.
func IsSameLineage(clusterID, otherID string) bool {
	return getLineage(clusterID) == getLineage(otherID)
}
