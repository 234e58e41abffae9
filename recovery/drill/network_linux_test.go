package drill

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/recovery/internal/linearizability"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// TestNetworkFaults re-executes itself with these variables set, to run as the cluster's client in the
// network namespace of the bridge.
const networkEnv, binaryEnv = "BOBBIN_TEST_NETWORK", "BOBBIN_TEST_BINARY"

// networkFaults are nftables rules for the packets that arrive at each host.
// $leader and $follower are the addresses of two servers when the fault starts. The set
// @leader_for_1s contains the leader's address for the first second.
var networkFaults = []struct{ name, rules string }{
	{"drop packets from the leader to other servers", "ip saddr $leader ip daddr != $client drop"},
	{"drop packets from other servers to the leader", "ip daddr $leader ip saddr != $client drop"},
	{"drop all packets from the leader, including to clients", "ip saddr $leader drop"},
	{"drop packets from the leader to one follower", "ip saddr $leader ip daddr $follower drop"},
	{"drop only the leader's outgoing connections", "ip saddr $leader tcp dport 7400 drop"},
	// The leader's packets are dropped only briefly, because that follower might be the only other
	// server whose log is long enough to win the election.
	{"reject a follower's outgoing connections during an election", "ip saddr @leader_for_1s drop; ip saddr $follower tcp dport 7400 reject with tcp reset"},
	{"drop 10% of all packets", "numgen random mod 10 == 0 drop"},
}

func TestNetworkFaults(t *testing.T) {
	if name := os.Getenv(networkEnv); name != "" {
		testNetwork{deploytest.Network(name)}.runAllFaults(t)
		return
	}
	deploytest.RequirePrograms(t, "nft")
	network := deploytest.NewNetwork(t)
	subprocess := network.NewCommand(t.Context(), deploytest.Hub, os.Args[0], "-test.run=^TestNetworkFaults$", "-test.v", "-test.timeout=5m")
	subprocess.Env = append(os.Environ(), networkEnv+"="+string(network), binaryEnv+"="+deploytest.BinaryPath(t), "TMPDIR="+t.TempDir())
	var output strings.Builder
	subprocess.Stdout, subprocess.Stderr = &output, &output
	require.NoError(t, subprocess.Start())
	t.Parallel() // after Start, so that the mostly idle subprocess does not wait for a parallel slot
	err := subprocess.Wait()
	t.Log(output.String())
	require.NoError(t, err)
}

// A testNetwork has a network namespace for each server. The client runs in deploytest.Hub.
type testNetwork struct{ deploytest.Network }

// runNft runs an nftables script on every host, and returns the combined output.
func (n testNetwork) runNft(t *testing.T, script string) (combinedOutput string) {
	t.Helper()
	for host := range deploytest.Addresses {
		cmd := n.NewCommand(t.Context(), host, "nft", "-f", "-")
		cmd.Stdin = strings.NewReader(script + "\n")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		combinedOutput += string(output)
	}
	return combinedOutput
}

func (n testNetwork) startCluster(t *testing.T) *client.Client {
	t.Helper()
	clusterDir, clusterSpec := deploy.ClusterDirectory(t.TempDir()), deploy.ClusterSpec{Admin: "admin"}
	for _, name := range deploytest.Hosts {
		clusterSpec.Servers = append(clusterSpec.Servers, identity.Member{Name: name, Address: deploytest.Addresses[name] + ":7400"})
	}
	require.NoError(t, clusterDir.Init(clusterSpec))
	for _, name := range deploytest.Hosts {
		var log strings.Builder
		server := n.NewCommand(t.Context(), name, os.Getenv(binaryEnv), "server", "--dir", clusterDir.Dir(name))
		server.Stderr = &log
		require.NoError(t, server.Start())
		t.Cleanup(func() {
			assert.EqualError(t, server.Wait(), "signal: killed")
			if assert.NotContains(t, log.String(), "DATA RACE"); t.Failed() {
				t.Logf("end of the log of %s:\n%s", name, log.String()[max(0, log.Len()-6000):])
			}
		})
	}
	config, err := identity.Load(clusterDir.ClientFile())
	require.NoError(t, err)
	c, err := client.Dial(config, client.Options{CallTimeout: deploytest.Timeout})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		_, err := c.Queues.Apply(t.Context(), &api.VersionedConfig{Config: newQueueConfig()})
		assert.NoError(collect, err)
	})
	return c
}

func (n testNetwork) runAllFaults(t *testing.T) {
	t.Helper()
	c := n.startCluster(t)
	master, err := c.Submit(t.Context(), &spec.App{Queue: workQueue})
	require.NoError(t, err)
	defer master.Close()
	for _, fault := range networkFaults {
		t.Log(fault.name)
		// The rules may match nothing if an unrelated election changes the leader just before them.
		for attempt := 1; !n.runFault(t, c, master, fault.rules); attempt++ {
			require.Less(t, attempt, 3, "the rules matched no packet")
		}
	}
}

// runFault installs rules, and requires that a stable leader serves requests, that the call history
// is linearizable, and that the replicas agree afterward. It reports whether rules matched any packet.
func (n testNetwork) runFault(t *testing.T, c *client.Client, master *client.Master, rules string) bool {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), deploytest.Timeout)
	defer cancel()
	recorder, err := linearizability.StartRecorder(ctx, c, registerQueues)
	require.NoError(t, err)
	status, err := c.Cluster.Status(ctx, &api.StatusRequest{})
	require.NoError(t, err)
	follower := deploytest.Hosts[0]
	if follower == status.Leader {
		follower = deploytest.Hosts[1]
	}
	rules = strings.NewReplacer(
		"$leader", deploytest.Addresses[status.Leader], "$follower", deploytest.Addresses[follower], "$client", deploytest.Addresses[deploytest.Hub],
		"drop", "counter drop", "reject", "counter reject",
	).Replace(rules)
	n.runNft(t, fmt.Sprintf(`table ip fault {
		set leader_for_1s { type ipv4_addr; flags timeout; elements = { %s timeout 1s }; }
		chain input { type filter hook input priority 0; %s; }
	}`, deploytest.Addresses[status.Leader], rules))

	maxLatency, termCount, err := waitForStableLeader(ctx, c, master)
	require.NoError(t, err)
	ruleset := n.runNft(t, "list ruleset")
	n.runNft(t, "delete table ip fault")

	_, err = c.Verify(ctx)
	require.NoError(t, err)
	require.NoError(t, recorder.AwaitAnswers(ctx, deploytest.Timeout))
	history, err := recorder.Stop(ctx)
	require.NoError(t, errors.Join(err, history.Check()))
	t.Logf("  max update latency: %s; terms observed: %d; calls checked: %d", maxLatency.Round(time.Millisecond), termCount, history.CountAnswered())
	return regexp.MustCompile("packets [1-9]").MatchString(ruleset)
}

// waitForStableLeader commits updates from master until the term has been constant for longer than
// Raft's timeouts. It returns the highest latency of an update, and the number of terms observed.
func waitForStableLeader(ctx context.Context, c *client.Client, master *client.Master) (maxLatency time.Duration, termCount int, _ error) {
	const stablePeriod = time.Second
	var lastTerm uint64
	for termStart := time.Now(); ; time.Sleep(pollInterval) {
		start := time.Now()
		if err := errors.Join(master.Acknowledge([]byte(rand.Text())), master.Flush(ctx)); err != nil {
			return maxLatency, termCount, fmt.Errorf("after %d terms: %w", termCount, err)
		}
		maxLatency = max(maxLatency, time.Since(start))
		term, err := getLeaderTerm(ctx, c)
		switch {
		case err != nil:
		case term != lastTerm:
			lastTerm, termCount, termStart = term, termCount+1, time.Now()
		case time.Since(termStart) > stablePeriod:
			return maxLatency, termCount, nil
		}
	}
}

func getLeaderTerm(ctx context.Context, c *client.Client) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	// Any server can serve Describe, but the client sends it to the leader.
	info, err := c.Cluster.Describe(ctx, &api.DescribeRequest{})
	return info.GetTerm(), err
}
