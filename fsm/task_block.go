package fsm

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A TaskRecord describes a task of an app's spec.TaskArray. Apart from Attempts, it describes the
// last attempt. The zero value is a task that has never been started.
type TaskRecord struct {
	Attempts  uint32
	Node      NodeID
	StartedMs int64        // from the app's submission
	Outcome   spec.Outcome // OUTCOME_RUNNING until the attempt ends
	ElapsedMs int64

	HasExit      bool
	Cause        spec.Exit_Cause
	Code, Signal int32

	HasUsage             bool
	CPUMs, PeakMemoryKiB uint64

	MarkedFailed bool // its master will not run it again
	Compacted    bool // it succeeded, and only Outcome is retained
}

// Succeeded reports whether the task's last attempt succeeded.
func (r TaskRecord) Succeeded() bool { return r.Outcome == spec.Outcome_OUTCOME_FINISHED }

// Running reports whether the task has an attempt that has not ended.
func (r TaskRecord) Running() bool {
	return r.Attempts > 0 && r.Outcome == spec.Outcome_OUTCOME_RUNNING
}

const (
	tasksPerBlock = 256
	// blockOverheadBytes is what a block counts against the limits, besides its contents.
	blockOverheadBytes = 64
	rowHeaderBytes     = 2
	rowFieldCount      = 10
)

// The bits of a row's flags, below which is the outcome.
const (
	outcomeMask = 1<<4 - 1
	hasExitFlag = 1 << (iota + 3)
	hasUsageFlag
	markedFailedFlag
)

// A taskBlock holds the records of tasksPerBlock consecutive indexes. It is immutable, so that clones
// of the state share it. It is not compressed, because its bytes are part of the digest, which must
// not depend on a library's version.
type taskBlock struct {
	// rows has a row for each task that has been started and is not compacted, in order of first start.
	// A row is the task's offset in the block, the length of the rest, and the fields as varints
	// without the trailing zeros. That of a task that succeeded takes under 20 bytes.
	rows []byte
	// compacted is empty, or has a bit for each task that succeeded and whose row was dropped. A row
	// from a later attempt takes precedence.
	compacted []byte
}

func (b taskBlock) sizeBytes() int {
	if len(b.rows)+len(b.compacted) == 0 {
		return 0
	}
	return blockOverheadBytes + len(b.rows) + len(b.compacted)
}

func appendRow(rows []byte, offset byte, r TaskRecord) []byte {
	flags := uint64(r.Outcome) | flagIf(r.HasExit, hasExitFlag) | flagIf(r.HasUsage, hasUsageFlag) | flagIf(r.MarkedFailed, markedFailedFlag)
	fields := []uint64{
		uint64(r.Attempts), uint64(r.Node), uint64(r.StartedMs), flags, uint64(r.ElapsedMs), r.PeakMemoryKiB, r.CPUMs,
		uint64(uint32(r.Code)), uint64(uint32(r.Signal)), uint64(uint32(r.Cause)),
	}
	for len(fields) > 0 && fields[len(fields)-1] == 0 {
		fields = fields[:len(fields)-1]
	}
	start := len(rows)
	rows = append(rows, offset, 0)
	for _, field := range fields {
		rows = binary.AppendUvarint(rows, field)
	}
	rows[start+1] = byte(len(rows) - start - rowHeaderBytes)
	return rows
}

func flagIf(isSet bool, flag uint64) uint64 {
	if isSet {
		return flag
	}
	return 0
}

func decodeRow(row []byte) TaskRecord {
	var fields [rowFieldCount]uint64
	encoded := row[rowHeaderBytes:]
	for i := range fields {
		value, size := binary.Uvarint(encoded)
		if size <= 0 {
			break
		}
		fields[i], encoded = value, encoded[size:]
	}
	flags := fields[3]
	return TaskRecord{
		Attempts: uint32(fields[0]), Node: NodeID(fields[1]), StartedMs: int64(fields[2]), ElapsedMs: int64(fields[4]),
		PeakMemoryKiB: fields[5], CPUMs: fields[6], Code: int32(fields[7]), Signal: int32(fields[8]), Cause: spec.Exit_Cause(fields[9]),
		Outcome: spec.Outcome(flags & outcomeMask),
		HasExit: flags&hasExitFlag != 0, HasUsage: flags&hasUsageFlag != 0, MarkedFailed: flags&markedFailedFlag != 0,
	}
}

// allRows yields each row and its position in b.rows. It stops at a truncated row.
func (b taskBlock) allRows() iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for start := 0; start+rowHeaderBytes <= len(b.rows); {
			end := start + rowHeaderBytes + int(b.rows[start+1])
			if end > len(b.rows) || !yield(start, b.rows[start:end]) {
				return
			}
			start = end
		}
	}
}

// withUpdate returns a copy of b in which update has been applied to the record at offset. It returns
// b if the task has still not been started.
func (b taskBlock) withUpdate(offset byte, update func(TaskRecord) TaskRecord) taskBlock {
	var record TaskRecord
	before, after := b.rows, []byte(nil)
	for start, row := range b.allRows() {
		if row[0] == offset {
			record, before, after = decodeRow(row), b.rows[:start], b.rows[start+len(row):]
			break
		}
	}
	if record = update(record); record.Attempts > 0 {
		var buffer [rowHeaderBytes + rowFieldCount*binary.MaxVarintLen64]byte
		b.rows = slices.Concat(before, appendRow(buffer[:0], offset, record), after)
	}
	return b
}

// compact returns a copy of b that has a bit in place of the row of each task that succeeded.
func (b taskBlock) compact() taskBlock {
	result := taskBlock{compacted: make([]byte, tasksPerBlock/8)}
	copy(result.compacted, b.compacted)
	for _, row := range b.allRows() {
		if decodeRow(row).Succeeded() {
			result.compacted[row[0]/8] |= 1 << (row[0] % 8)
		} else {
			result.rows = append(result.rows, row...)
		}
	}
	if result.sizeBytes() >= b.sizeBytes() {
		return b
	}
	return result
}

// decode overwrites records with those of b.
func (b taskBlock) decode(records *[tasksPerBlock]TaskRecord) {
	clear(records[:])
	for offset := range 8 * len(b.compacted) {
		if b.compacted[offset/8]&(1<<(offset%8)) != 0 {
			records[offset] = TaskRecord{Outcome: spec.Outcome_OUTCOME_FINISHED, Compacted: true}
		}
	}
	for _, row := range b.allRows() {
		records[row[0]] = decodeRow(row)
	}
}
