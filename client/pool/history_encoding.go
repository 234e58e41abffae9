package pool

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"maps"
	"slices"
)

// maxEncodedHistoryBytes approximately limits the result of History.MarshalBinary.
const maxEncodedHistoryBytes = 64 << 10

// A storedHistory is the encoded form of a History. Its fields must not be renamed.
type storedHistory struct {
	Tasks                                 map[string]*taskHistory
	Nodes                                 map[string]*nodeHistory
	SuccessStreak, LongestRecoveredStreak int
}

// MarshalBinary implements [encoding.BinaryMarshaler]. The result is at most about 64 KiB. A larger
// history keeps only the nodes with the most failures and the tasks with the most losses.
func (h *History) MarshalBinary() ([]byte, error) {
	if len(h.tasks) == 0 && len(h.nodes) == 0 {
		return nil, nil // keeps the checkpoints of a job without failures small
	}
	var buffer bytes.Buffer
	err := gob.NewEncoder(&buffer).Encode(storedHistory{
		Tasks:                  selectEntries(h.tasks, func(t *taskHistory) (int, []string) { return t.Losses, t.Nodes }),
		Nodes:                  selectEntries(h.nodes, func(n *nodeHistory) (int, []string) { return n.Streak, slices.Collect(maps.Keys(n.Charges)) }),
		SuccessStreak:          h.successStreak,
		LongestRecoveredStreak: h.longestRecoveredStreak,
	})
	return buffer.Bytes(), err
}

// UnmarshalBinary implements [encoding.BinaryUnmarshaler].
func (h *History) UnmarshalBinary(data []byte) error {
	var stored storedHistory
	if len(data) > 0 {
		if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&stored); err != nil {
			return err
		}
	}
	*h = History{stored.Tasks, stored.Nodes, stored.SuccessStreak, stored.LongestRecoveredStreak}
	return nil
}

// selectEntries returns the entries of highest priority that fit in half of maxEncodedHistoryBytes.
// describe returns an entry's priority, and the names that it contains.
func selectEntries[T any](entries map[string]*T, describe func(*T) (priority int, names []string)) map[string]*T {
	const bytesPerEntry, bytesPerName = 48, 4 // upper bounds, besides the names themselves
	type candidate struct {
		key                 string
		priority, sizeBytes int
	}
	candidates := make([]candidate, 0, len(entries))
	for key, entry := range entries {
		priority, names := describe(entry)
		sizeBytes := bytesPerEntry + len(key)
		for _, name := range names {
			sizeBytes += bytesPerName + len(name)
		}
		candidates = append(candidates, candidate{key, priority, sizeBytes})
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.priority, a.priority) })
	selected, remainingBytes := map[string]*T{}, maxEncodedHistoryBytes/2
	for _, c := range candidates {
		if c.sizeBytes <= remainingBytes {
			selected[c.key], remainingBytes = entries[c.key], remainingBytes-c.sizeBytes
		}
	}
	return selected
}
