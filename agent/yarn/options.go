package yarn

import (
	"errors"
	"strings"

	"github.com/bobbin-sched/bobbin/internal/hadoop/ipc"
)

// Options configure an agent's support for YARN containers.
type Options struct {
	Enabled bool
	// Address is the HOST:PORT at which application masters reach the agent. An empty host means
	// the local IP from which the agent reaches the servers. An empty port means a free port, which
	// is reused after a restart.
	Address    string
	Protection ipc.Protection // the weakest level to accept
	// Env holds environment variables for every container. A launch context can override them.
	Env map[string]string
}

// SetVariable adds pair, of the form NAME=VALUE, to o.Env. It does not split VALUE at commas.
func (o *Options) SetVariable(pair string) error {
	name, value, found := strings.Cut(pair, "=")
	if name == "" || !found {
		return errors.New("expected NAME=VALUE")
	}
	if o.Env == nil {
		o.Env = map[string]string{}
	}
	o.Env[name] = value
	return nil
}
