// Package configfile has the file operations that provisioning and the local cluster share.
// Configuration files contain private keys, so only their owner may access their directories.
package configfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// DirMode is the mode of every directory in a cluster directory.
const DirMode = 0o700

// Save writes config to path, and creates the parent directories if necessary.
func Save(config identity.Config, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), DirMode); err != nil {
		return err
	}
	return config.Save(path)
}

// CheckAbsent returns an error if any of paths exists.
func CheckAbsent(paths ...string) error {
	for _, path := range paths {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s already exists", path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
