package rendezvous

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func newContainer(id uint64, rack, node string, port uint32) pool.Container {
	network := &spec.NodeNetwork{Address: node + ".example", Interface: node + "-eth"}
	return pool.Container{ID: id, Rack: rack, Node: node, Endpoint: &api.Endpoint{Network: network, Port: port}}
}

func TestRanksAreConsecutiveByNodeAndRack(t *testing.T) {
	// Container 1 has no port, so it cannot be rank 0.
	members := Assign([]pool.Container{
		newContainer(1, "r2", "c", 0), newContainer(2, "r2", "c", 20002), newContainer(3, "r1", "a", 20003),
		newContainer(4, "r2", "b", 20004), newContainer(5, "r1", "a", 20005), newContainer(6, "r2", "c", 20006),
	})
	newMember := func(rank, localRank, localWorldSize int, node string) Member {
		return Member{rank, 6, localRank, localWorldSize, "c.example", 20002, node + "-eth"}
	}
	assert.Equal(t, []Member{
		newMember(1, 1, 3, "c"), newMember(0, 0, 3, "c"), newMember(4, 0, 2, "a"),
		newMember(3, 0, 1, "b"), newMember(5, 1, 2, "a"), newMember(2, 2, 3, "c"),
	}, members)
}

func TestLocalRankIndexesTheVisibleGPUs(t *testing.T) {
	containers := []pool.Container{newContainer(1, "", "a", 20001), newContainer(2, "", "a", 20002)}
	for i := range containers {
		containers[i].Size = (&spec.Resources{Named: map[string]int64{"gpu": 1}}).Vector()
	}
	assert.Equal(t, Member{1, 2, 0, 1, "a.example", 20001, "a-eth"}, Assign(containers)[1])
}

func TestEnvWithoutEndpointsKeepsTheTasksOwnValues(t *testing.T) {
	member := Assign([]pool.Container{{ID: 7, Node: "a"}, {ID: 8, Node: "a"}})[1]
	assert.Equal(t, map[string]string{
		"RANK": "1", "WORLD_SIZE": "own", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "a", "MASTER_PORT": "28007", "OTHER": "x",
	}, member.BuildEnv(map[string]string{"WORLD_SIZE": "own", "OTHER": "x"}))
}
