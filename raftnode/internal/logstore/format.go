package logstore

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/bobbin-sched/bobbin/fsm"
)

const (
	formatFile = "format"
	// formatVersion is the version of the directory layout. Entries and snapshots are versioned
	// separately, by fsm.State.ClusterVersion.
	formatVersion = 1
)

func writeFormat(dir string) error {
	return renameio.WriteFile(filepath.Join(dir, formatFile), fmt.Appendln(nil, formatVersion), 0o600)
}

// checkFormat returns an error unless this build can read the layout of dir.
func checkFormat(dir string) error {
	content, err := os.ReadFile(filepath.Join(dir, formatFile))
	if err != nil {
		return fmt.Errorf("%w; %s", err, ReplaceAdvice)
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(content)))
	switch {
	case err != nil || version < 1:
		return fmt.Errorf("the file %s in %s is corrupt; %s", formatFile, dir, ReplaceAdvice)
	case version > formatVersion:
		return fmt.Errorf("the data directory %s has format %d, but this build supports up to %d: %w", dir, version, formatVersion, fsm.ErrTooNew)
	}
	return nil
}
