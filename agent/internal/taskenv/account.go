package taskenv

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/bobbin-sched/bobbin/agent/internal/process"
)

// An account is the operating system user that a task runs as.
type account struct {
	name       string
	credential *process.Credential // nil for the agent's own account
}

// An accountResolver maps a submitter to the account that runs their tasks.
type accountResolver struct {
	agentAccount  *account // if not nil, every task runs as this account
	minUID        uint32
	fallback      *account // nil if --fallback-user is empty
	privateGroups bool
}

func newAccountResolver(config Config) (accountResolver, error) {
	if config.Dev || os.Geteuid() != 0 {
		if !config.Dev {
			config.Log.Warn("the agent is not root, so every task runs as the agent's user and can read the agent's key")
		}
		name := strconv.Itoa(os.Geteuid())
		if current, err := user.Current(); err == nil { // in a container the user may have no name
			name = cmp.Or(current.Username, name)
		}
		return accountResolver{agentAccount: &account{name: name}}, nil
	}

	r := accountResolver{minUID: config.MinUID, privateGroups: config.PrivateGroups}
	if config.FallbackUser != "" {
		var err error
		if r.fallback, err = lookUpAccount(config.FallbackUser, 1); err != nil {
			return r, fmt.Errorf("--fallback-user: %w", err)
		}
	}
	return r, ensureMultiUserPermissions(config.AgentConfigFile, config.AgentDir)
}

// ensureMultiUserPermissions checks that other accounts can neither read configFile nor modify
// agentDir, and that they can traverse the ancestors of agentDir. It then makes agentDir itself
// traversable.
func ensureMultiUserPermissions(configFile, agentDir string) error {
	info, err := os.Stat(configFile)
	if err != nil {
		return err
	}
	if info.Mode()&0o077 != 0 || !isOwnedByRoot(info) {
		return fmt.Errorf("tasks could read the agent's key in %s; make root its owner and set its mode to 600", configFile)
	}
	if info, err = os.Stat(agentDir); err != nil {
		return err
	}
	if !isOwnedByRoot(info) {
		return fmt.Errorf("%s is not owned by root, so its owner could make the agent run any command as root; make root its owner", agentDir)
	}
	if agentDir, err = filepath.EvalSymlinks(agentDir); err != nil {
		return err
	}
	for ancestor := filepath.Dir(agentDir); ancestor != "/"; ancestor = filepath.Dir(ancestor) {
		if info, err = os.Stat(ancestor); err != nil {
			return err
		}
		if info.Mode()&0o001 == 0 {
			return fmt.Errorf("tasks run as other users, who have no permission to traverse %s; grant it with `chmod o+x`, or run `bobbin agent stop-tasks --dir %s` and then use a --dir such as /var/lib/bobbin-agent", ancestor, agentDir)
		}
	}
	return os.Chmod(agentDir, 0o711)
}

func isOwnedByRoot(info os.FileInfo) bool { return info.Sys().(*syscall.Stat_t).Uid == 0 }

// resolve returns the submitter's own account, or the fallback account if the submitter has none on
// this node or has a system account.
func (r accountResolver) resolve(submitter string) (*account, error) {
	if r.agentAccount != nil {
		return r.agentAccount, nil
	}
	submitterAccount, err := lookUpAccount(submitter, r.minUID)
	_, unknown := errors.AsType[user.UnknownUserError](err)
	switch {
	case !unknown && !errors.Is(err, errSystemAccount):
		return submitterAccount, err
	case r.fallback == nil:
		return nil, fmt.Errorf("this node has no usable account for the submitter, and no --fallback-user: %w", err)
	case !r.privateGroups:
		return r.fallback, nil
	}
	credential := *r.fallback.credential
	credential.GID = derivePrivateGID(submitter)
	return &account{r.fallback.name, &credential}, nil
}

// derivePrivateGID hashes submitter to a group ID in a range that no distribution allocates. The
// group isolates submitters who share the fallback account: only that group can enter their task
// directories, and the kernel lets one process inspect another only if their GIDs match too.
func derivePrivateGID(submitter string) uint32 {
	const firstGID, gidCount = 0x7000_0000, 0x0ff0_0000
	digest := sha256.Sum256([]byte(submitter))
	return firstGID + binary.BigEndian.Uint32(digest[:])%gidCount
}

var errSystemAccount = errors.New("is a system account")

// lookUpAccount returns the named account, without group 0 among its supplementary groups. It
// returns errSystemAccount if the UID is below minUID or the primary group is 0.
func lookUpAccount(name string, minUID uint32) (*account, error) {
	entry, err := user.Lookup(name)
	if err != nil {
		return nil, err
	}
	groupIDs, err := entry.GroupIds()
	if err != nil {
		return nil, err
	}
	var ids []uint32
	for _, text := range append([]string{entry.Uid, entry.Gid}, groupIDs...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("account %s: %w", name, err)
		}
		ids = append(ids, uint32(id))
	}
	uid, gid := ids[0], ids[1]
	if uid < minUID || gid == 0 {
		return nil, fmt.Errorf("%s %w", name, errSystemAccount)
	}
	groups := slices.DeleteFunc(ids[2:], func(id uint32) bool { return id == 0 })
	return &account{name, &process.Credential{UID: uid, GID: gid, Groups: groups}}, nil
}
