package taskenv

import "github.com/bobbin-sched/bobbin/agent/internal/process"

// withFilePermissions calls access with the agent's own permissions, because macOS has no file system
// user ID. A forbidden directory then fails when the task's process starts.
func withFilePermissions(_ *process.Credential, access func() error) error { return access() }
