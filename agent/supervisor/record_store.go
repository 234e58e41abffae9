package supervisor

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"

	"github.com/bobbin-sched/bobbin/agent/internal/checkedjson"
	"github.com/bobbin-sched/bobbin/agent/internal/process"
	"github.com/bobbin-sched/bobbin/client"
)

// A recordStore is a directory with one file for each task that has not been dropped. Each change
// appends a TaskRecord as a line of checksummed JSON, and the last valid line is the current record.
// Corruption can therefore make a task lost, but cannot change its exit or make it start again.
//
// Writes are not synced. The page cache survives a killed process, and after a reboot the node has
// a new incarnation, so the leader never sends it the same task again.
type recordStore string

func newRecordStore(agentDir string) recordStore {
	return recordStore(supervisorPath(agentDir, "tasks"))
}

// HasRunIn reports whether a supervisor has run in agentDir, which may therefore have tasks. It also
// returns true if it lacks the permission to tell.
func HasRunIn(agentDir string) bool {
	records, _ := newRecordStore(agentDir).readAll()
	_, err := os.Stat(supervisorPath(agentDir, "lock"))
	return len(records) > 0 || err == nil || errors.Is(err, os.ErrPermission)
}

// DeleteRecords deletes the task records of agentDir, whose supervisor must have shut down.
func DeleteRecords(agentDir string) error {
	store := newRecordStore(agentDir)
	records, err := store.readAll()
	for _, record := range records {
		err = errors.Join(err, store.remove(record.ID))
	}
	return err
}

func (s recordStore) path(id client.TaskID) string { return filepath.Join(string(s), FormatTaskID(id)) }

func (s recordStore) appendRecord(record TaskRecord) error {
	line, err := checkedjson.Marshal(record)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(s.path(record.ID), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(line)
	return errors.Join(err, file.Close())
}

func (s recordStore) remove(id client.TaskID) error { return os.RemoveAll(s.path(id)) }

func (s recordStore) readAll() ([]TaskRecord, error) {
	entries, err := os.ReadDir(string(s))
	if err != nil {
		return nil, err
	}
	var records []TaskRecord
	for _, entry := range entries {
		id, err := parseTaskID(entry.Name())
		if err != nil {
			continue
		}
		content, err := os.ReadFile(s.path(id))
		if err != nil {
			return nil, err
		}
		records = append(records, parseRecordFile(id, content))
	}
	return records, nil
}

// parseRecordFile returns the current record in content, which is the file of the task id.
func parseRecordFile(id client.TaskID, content []byte) TaskRecord {
	// Start a line at each record, so that a corrupt newline or a partial write does not invalidate
	// the next record too.
	const recordPrefix = `{"id":`
	content = bytes.ReplaceAll(content, []byte(recordPrefix), []byte("\n"+recordPrefix))
	last := TaskRecord{ID: id}
	for line := range bytes.Lines(content) {
		if string(line) == "\n" {
			continue
		}
		record, hasChecksum, err := checkedjson.Unmarshal[TaskRecord](line)
		if err != nil || record.ID != id {
			last.corrupt = true
			continue
		}
		// Every line repeats the marker. A corrupt one could match another agent's task.
		if marker := last.Process.EnvMarker; !hasChecksum && marker != "" && marker != record.Process.EnvMarker {
			record.Process.EnvMarker = ""
		}
		last = record
	}
	return last
}

// listOrphans returns the processes of those records that have no exit.
func listOrphans(records []TaskRecord) (orphans []process.Identity) {
	for _, record := range records {
		if record.Exit == nil {
			orphans = append(orphans, record.Process)
		}
	}
	return orphans
}
