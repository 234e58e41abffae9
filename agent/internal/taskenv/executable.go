package taskenv

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

const executableName = "bobbin"

// InstallExecutable puts the running executable on the tasks' PATH. It writes nothing if that is
// done already.
func (p *Preparer) InstallExecutable() error {
	source, err := os.Executable()
	if err == nil {
		err = installExecutable(source, filepath.Join(p.config.AgentDir, binDir), p.accounts.agentAccount == nil)
	}
	if err != nil {
		return fmt.Errorf("cannot install the bobbin executable for tasks: %w", err)
	}
	return nil
}

// installExecutable makes source available as dir/bobbin. That is a symbolic link unless multiUser
// is set. Then it is a copy if one fits, because other accounts may be unable to access source.
func installExecutable(source, dir string, multiUser bool) error {
	if err := createDirWithMode(dir, 0o755); err != nil {
		return err
	}
	// An agent that was killed while copying left a temporary file.
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if matched, _ := filepath.Match("."+executableName+"[0-9]*", entry.Name()); matched {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}

	target := filepath.Join(dir, executableName)
	switch {
	case source == target:
		return nil
	case !multiUser:
		return linkExecutable(source, target)
	case isCurrentCopy(source, target):
		return nil
	}
	if copyExecutable(source, target) == nil {
		return nil
	}
	if isExecutableByOthers(source) {
		return linkExecutable(source, target)
	}
	_ = os.Remove(target) // the outdated copy's space may be enough for the new one
	return copyExecutable(source, target)
}

func linkExecutable(source, target string) error {
	if current, _ := os.Readlink(target); current == source {
		return nil
	}
	if renameio.Symlink(source, target) == nil {
		return nil
	}
	// The atomic replacement needs a disk block for a temporary directory.
	_ = os.Remove(target)
	return os.Symlink(source, target)
}

// isCurrentCopy reports whether target is an executable regular file with the content of source. It
// compares every byte, so it also detects a corrupt copy.
func isCurrentCopy(source, target string) bool {
	if info, err := os.Lstat(target); err != nil || info.Mode() != 0o755 {
		return false
	}
	var files [2]*os.File
	for i, path := range []string{source, target} {
		file, err := os.Open(path)
		if err != nil {
			return false
		}
		defer func() { _ = file.Close() }()
		files[i] = file
	}
	for expected, actual := make([]byte, 1<<16), make([]byte, 1<<16); ; {
		expectedSize, sourceErr := files[0].Read(expected)
		actualSize, targetErr := files[1].Read(actual)
		if !bytes.Equal(expected[:expectedSize], actual[:actualSize]) {
			return false
		}
		if sourceErr != nil || targetErr != nil {
			return errors.Is(sourceErr, io.EOF) && errors.Is(targetErr, io.EOF)
		}
	}
}

// copyExecutable replaces target with a copy of source. It checks the free space first, because a
// failed copy would briefly fill the disk under the running tasks.
func copyExecutable(source, target string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	dir := filepath.Dir(target)
	var volume syscall.Statfs_t
	// Only root makes a copy, and root can use the reserved blocks that Bfree includes.
	if syscall.Statfs(dir, &volume) == nil && volume.Blocks > 0 && volume.Bfree*uint64(volume.Bsize) < uint64(info.Size()) {
		return fmt.Errorf("%s needs %d MiB of free space: %w", dir, info.Size()>>20+1, syscall.ENOSPC)
	}
	pending, err := renameio.NewPendingFile(target, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o755))
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	if _, err := pending.ReadFrom(file); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}

// isExecutableByOthers reports whether every account can execute the file at the absolute path.
func isExecutableByOthers(path string) bool {
	for ; path != "/"; path = filepath.Dir(path) {
		if info, err := os.Stat(path); err != nil || info.Mode()&0o001 == 0 {
			return false
		}
	}
	return true
}
