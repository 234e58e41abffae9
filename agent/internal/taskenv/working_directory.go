package taskenv

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/bobbin-sched/bobbin/agent/internal/process"
)

// resolveProgram sets command.Path. If workingDirectory is not empty, it also replaces command.Dir,
// which is the directory of the task's files.
//
// The new process enters its directory after it has switched accounts, but a failure there cannot be
// told from a failure to execute the program. The directory is therefore checked here, with the
// account's permissions, which on NFS can exceed root's.
func resolveProgram(command *process.Command, searchPath, workingDirectory string, account *account) (err error) {
	name, filesDir := command.Args[0], command.Dir
	if workingDirectory == "" {
		command.Path, err = lookPath(name, searchPath, filesDir)
		return err
	}
	command.Dir = workingDirectory
	return withFilePermissions(account.credential, func() (err error) {
		// The suffix makes Stat require a directory, and the permission to search it.
		switch _, err := os.Stat(workingDirectory + "/."); {
		case errors.Is(err, fs.ErrNotExist):
			return fmt.Errorf("the working directory %q does not exist on the node; --cwd must be on storage that the nodes share", workingDirectory)
		case err != nil:
			return fmt.Errorf("the account %s cannot enter the working directory %q: %w", account.name, workingDirectory, errors.Unwrap(err))
		}
		if strings.Contains(name, "/") && filepath.IsLocal(name) {
			if _, err := os.Stat(filepath.Join(filesDir, name)); err == nil {
				command.Path, err = lookPath(name, searchPath, filesDir)
				return err
			}
		}
		command.Path, err = lookPath(name, searchPath, workingDirectory)
		return err
	})
}
