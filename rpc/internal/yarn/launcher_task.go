package yarn

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
)

// buildLauncherTask returns the task that runs launchContext. Spark copies the user's and the
// master's tokens into every launch context. They are removed, because no container needs them and
// they must not reach the Raft log or the nodes.
func buildLauncherTask(name string, launchContext *hadoop.LaunchContext) (*spec.Task, error) {
	if err := launchContext.Validate(); err != nil {
		return nil, yarnException.Errorf("%v", err)
	}
	credentials, err := hadoop.ParseCredentials(launchContext.Tokens)
	if err != nil {
		return nil, yarnException.Errorf("%v", err)
	}
	credentials.Tokens = slices.DeleteFunc(credentials.Tokens, func(entry *hadoop.Credentials_Entry) bool {
		return entry.Token.GetKind() == hadoop.UserTokenKind || entry.Token.GetKind() == hadoop.MasterTokenKind
	})
	launchContext.Tokens = credentials.Encode()
	packed, err := launchContext.Pack()
	if err != nil {
		return nil, yarnException.Errorf("%v", err)
	}
	return &spec.Task{Name: name, Command: hadoop.LauncherCommand, Env: map[string]string{hadoop.LaunchContextEnv: packed}}, nil
}
