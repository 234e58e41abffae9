package fsm

// UndoVersion2Restore makes s what a restore by a Version1 build would have left.
func (s *State) UndoVersion2Restore() { s.ClusterVersion, s.earlierLeases = Version1, nil }
