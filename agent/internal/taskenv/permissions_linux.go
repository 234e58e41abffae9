package taskenv

import (
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/bobbin-sched/bobbin/agent/internal/process"
)

// withFilePermissions calls access on a thread that has the file permissions of credential, or the
// agent's own if that is nil.
func withFilePermissions(credential *process.Credential, access func() error) error {
	if credential == nil {
		return access()
	}
	groups := make([]int, len(credential.Groups))
	for i, group := range credential.Groups {
		groups[i] = int(group)
	}
	result := make(chan error)
	go func() {
		// The thread stays locked, so it ends with the goroutine. Unlike their equivalents in package
		// syscall, these calls affect only the calling thread.
		runtime.LockOSThread()
		if err := errors.Join(unix.Setgroups(groups), unix.Setfsgid(int(credential.GID)), unix.Setfsuid(int(credential.UID))); err != nil {
			result <- fmt.Errorf("cannot assume the file permissions of uid %d: %w", credential.UID, err)
			return
		}
		result <- access()
	}()
	return <-result
}
