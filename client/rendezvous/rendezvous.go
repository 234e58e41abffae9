// Package rendezvous gives the members of a gang their ranks and a common address, in the environment
// variables that torchrun sets and PyTorch's env:// method reads. Call [Assign] from the function that
// is passed to pool.Group.RunGang.
package rendezvous

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// A port is chosen from this range if the leader assigned none, as one of the first release does not.
const (
	firstFallbackPort = 28000
	fallbackPortCount = 1000
)

// A Member is the position of one container in its gang.
type Member struct {
	// Rank is from 0 to WorldSize-1. The ranks on one node are consecutive.
	Rank, WorldSize int
	// LocalRank is the position among the LocalWorldSize members that share a node and its devices.
	// Programs use it as the index of their GPU. A container sees only its own GPUs, numbered from 0, so
	// one that has GPUs shares with no other: its LocalRank is 0, and its LocalWorldSize is 1.
	LocalRank, LocalWorldSize int
	// MasterAddress and MasterPort are where rank 0 is to listen.
	MasterAddress string
	MasterPort    int
	// Interface is the network interface of the member's own node, or empty if it is unknown.
	Interface string
}

// Assign returns a Member for each of containers, in the same order. containers must not be empty.
func Assign(containers []pool.Container) []Member {
	first := slices.MinFunc(containers, func(a, b pool.Container) int {
		return cmp.Or(cmp.Compare(countUnknowns(a), countUnknowns(b)), cmp.Compare(a.ID, b.ID))
	})
	order, countByNode := make([]int, len(containers)), map[string]int{}
	for i, c := range containers {
		order[i] = i
		countByNode[c.Node]++
	}
	// Neighbors exchange the most data, so ranks are consecutive by rack too.
	slices.SortFunc(order, func(i, j int) int {
		a, b := &containers[i], &containers[j]
		return cmp.Or(compareWithFirst(a.Rack, b.Rack, first.Rack), compareWithFirst(a.Node, b.Node, first.Node), compareWithFirst(a.ID, b.ID, first.ID))
	})

	members, nextLocalRanks := make([]Member, len(containers)), map[string]int{}
	for rank, i := range order {
		c := &containers[i]
		members[i] = Member{
			Rank: rank, WorldSize: len(containers), LocalRank: nextLocalRanks[c.Node], LocalWorldSize: countByNode[c.Node],
			// An agent of the first release reports no address. A node's default name is its host name.
			MasterAddress: cmp.Or(first.Endpoint.GetNetwork().GetAddress(), first.Node),
			MasterPort:    cmp.Or(int(first.Endpoint.GetPort()), firstFallbackPort+int(first.ID%fallbackPortCount)),
			Interface:     c.Endpoint.GetNetwork().GetInterface(),
		}
		if c.Size.Get(resource.GPU) > 0 {
			members[i].LocalRank, members[i].LocalWorldSize = 0, 1
		}
		nextLocalRanks[c.Node]++
	}
	return members
}

// countUnknowns returns how many of c's address and port would have to be guessed if it were rank 0.
func countUnknowns(c pool.Container) (count int) {
	if c.Endpoint.GetNetwork() == nil {
		count++
	}
	if c.Endpoint.GetPort() == 0 {
		count++
	}
	return count
}

// compareWithFirst is like cmp.Compare, except that first precedes every other value.
func compareWithFirst[T cmp.Ordered](a, b, first T) int {
	switch {
	case a == b:
		return 0
	case a == first:
		return -1
	case b == first:
		return 1
	}
	return cmp.Compare(a, b)
}

// BuildEnv returns m's environment variables together with taskEnv, whose values take precedence.
func (m Member) BuildEnv(taskEnv map[string]string) map[string]string {
	env := map[string]string{
		"RANK":             strconv.Itoa(m.Rank),
		"WORLD_SIZE":       strconv.Itoa(m.WorldSize),
		"LOCAL_RANK":       strconv.Itoa(m.LocalRank),
		"LOCAL_WORLD_SIZE": strconv.Itoa(m.LocalWorldSize),
		"MASTER_ADDR":      m.MasterAddress,
		"MASTER_PORT":      strconv.Itoa(m.MasterPort),
	}
	// By default Gloo advertises the address of the node's host name, which is often 127.0.1.1.
	if m.Interface != "" {
		env["GLOO_SOCKET_IFNAME"] = m.Interface
	}
	maps.Copy(env, taskEnv)
	return env
}
