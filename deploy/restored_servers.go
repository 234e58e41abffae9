package deploy

import (
	"fmt"
	"os"
	"slices"

	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// A MembershipHistory is what a backup records of its cluster's servers. It does not include the
// initial members.
type MembershipHistory struct {
	Added   []identity.Member // in the order of their addition
	Retired []string
}

// InferServers returns the last known servers of the cluster whose directory is d, given the history in
// one of its backups.
//
// No one source has them. The backup lacks later changes. The authority file lists the members as of
// the last `cluster add`, but a removal does not need the cluster directory. The client file lists the
// members as of its last use. Names are never reused, so a removal that any source shows is final.
func (d ClusterDirectory) InferServers(history MembershipHistory) ([]identity.Member, error) {
	authority, err := d.LoadAuthority()
	if err != nil {
		return nil, err
	}
	servers := slices.Concat(d.omitServersRemovedSince(authority.Servers), history.listAddedAfter(authority.Servers))
	servers = slices.DeleteFunc(servers, func(server identity.Member) bool { return slices.Contains(history.Retired, server.Name) })
	if len(servers) == 0 {
		return nil, fmt.Errorf("every server that %s lists had been removed before the backup; specify the servers with --server", d.AuthorityFile())
	}
	return servers, nil
}

// listAddedAfter returns the servers that were added after members was the membership, in order of
// addition. There are some only if members is from an outdated copy of the cluster directory.
func (h MembershipHistory) listAddedAfter(members []identity.Member) []identity.Member {
	if index := indexOfServer(h.Added, members[len(members)-1].Name); index >= 0 {
		return h.Added[index+1:]
	}
	// The newest member is either an initial one, or was added after the backup.
	hasAddedServer := slices.ContainsFunc(members, func(member identity.Member) bool { return indexOfServer(h.Added, member.Name) >= 0 })
	lacksInitialServer := slices.ContainsFunc(h.Retired, func(name string) bool { return indexOfServer(h.Added, name) < 0 && indexOfServer(members, name) < 0 })
	if hasAddedServer || lacksInitialServer || len(members)%2 == 0 {
		return nil
	}
	return h.Added
}

// omitServersRemovedSince returns the servers of the authority file, without those that the client file
// shows to have been removed.
func (d ClusterDirectory) omitServersRemovedSince(servers []identity.Member) (remaining []identity.Member) {
	config, err := identity.Load(d.ClientFile())
	if err != nil {
		return servers // the client file may have been moved elsewhere
	}
	isListed := func(server identity.Member) bool { return slices.Contains(config.Servers, server) }
	if !slices.ContainsFunc(servers, isListed) {
		return servers
	}
	for index, server := range servers {
		// The client file lacks a server that is still a member only if it predates the server's
		// addition. It does not if it lists a later addition, or is the newer file.
		if isListed(server) || !slices.ContainsFunc(servers[index+1:], isListed) && !isNewerFile(d.ClientFile(), d.AuthorityFile()) {
			remaining = append(remaining, server)
		}
	}
	return remaining
}

func isNewerFile(path, otherPath string) bool {
	info, err := os.Stat(path)
	otherInfo, otherErr := os.Stat(otherPath)
	return err == nil && otherErr == nil && info.ModTime().After(otherInfo.ModTime())
}

func indexOfServer(servers []identity.Member, name string) int {
	return slices.IndexFunc(servers, func(server identity.Member) bool { return server.Name == name })
}
