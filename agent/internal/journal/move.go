package journal

import "os"

// MoveOutput moves the journals in dir, which must have no writer, to target. It leaves an empty
// journal at the end offset of each, so that the offsets of readers stay valid for new output.
func MoveOutput(dir, target string) error {
	if err := os.Rename(dir, target); err != nil {
		return err
	}
	moved, err := Open(target)
	if err != nil {
		return err
	}
	emptied := &Store{dir: dir}
	for app, j := range moved.journals {
		if err := emptied.startSegment(&journal{app: app, endOffset: j.endOffset}); err != nil {
			return err
		}
	}
	return nil
}
