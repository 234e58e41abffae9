package yarn

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
)

// partitionLabel is the Bobbin label whose value is YARN's node label.
const partitionLabel = "partition"

// buildRequiredLabels returns the labels that a node needs to run a YARN container with the given
// node label expression.
func buildRequiredLabels(expression string) map[string]string {
	labels := map[string]string{hadoop.NodeLabel: "true"}
	if partition := strings.TrimSpace(expression); partition != "" {
		labels[partitionLabel] = partition
	}
	return labels
}

func isYarnNode(node *spec.Node) bool { return node.Labels[hadoop.NodeLabel] == "true" }

// toNodeID returns the YARN ID of node. A node with no address label gets its name as the host, and
// port 0.
func toNodeID(node *spec.Node) *hadoop.NodeID {
	host, port, _ := net.SplitHostPort(node.Labels[hadoop.AddressLabel])
	number, _ := strconv.ParseUint(port, 10, 16)
	return &hadoop.NodeID{Host: cmp.Or(host, node.Name), Port: int32(number)}
}

func formatAddress(id *hadoop.NodeID) string {
	return net.JoinHostPort(id.Host, strconv.Itoa(int(id.Port)))
}

// defaultRack is Hadoop's rack for a host with no topology information.
const defaultRack = "/default-rack"

// A nodeList holds the nodes that run YARN containers. It includes lost nodes, so that an app waits
// during an outage instead of failing checkFits.
type nodeList []*fsm.Node

func listYarnNodes(state *fsm.State) (nodes nodeList) {
	for node := range state.Nodes() {
		if isYarnNode(node.Spec) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// getMaxCapacity returns, for each resource, the largest capacity of any one node.
func (nodes nodeList) getMaxCapacity() (maxCapacity resource.Vector) {
	for _, node := range nodes {
		maxCapacity = maxCapacity.Max(node.Capacity())
	}
	return maxCapacity
}

// checkFits returns an exception if no node in the partition of labels has the capacity for size.
// YARN programs expect that exception, whereas a native Bobbin app waits for a larger node.
func (nodes nodeList) checkFits(size *spec.Resources, labels map[string]string) error {
	partition, required := labels[partitionLabel], size.Vector()
	isOutsidePartition := func(node *fsm.Node) bool { return partition != "" && node.Spec.Labels[partitionLabel] != partition }
	if slices.ContainsFunc(nodes, func(node *fsm.Node) bool { return !isOutsidePartition(node) && required.FitsIn(node.Capacity()) }) {
		return nil
	}
	switch eligible := slices.DeleteFunc(slices.Clone(nodes), isOutsidePartition); {
	case len(nodes) == 0:
		return invalidResourceRequest.Errorf("no node runs YARN containers; start agents with --yarn")
	case len(eligible) == 0:
		return invalidResourceRequest.Errorf("no node has the label %.80q; start an agent with --label %s=%.80[1]s", partition, partitionLabel)
	default:
		return invalidResourceRequest.Errorf("a container of %s fits no node; the maximum node capacity is %s", required, eligible.getMaxCapacity())
	}
}

// indexByLocation maps each location that a master may use (node name, host, HOST:PORT or rack
// path) to the names of the nodes there.
func (nodes nodeList) indexByLocation() map[string][]string {
	nodesByLocation := map[string][]string{}
	for _, node := range nodes {
		name, id := node.Spec.Name, toNodeID(node.Spec)
		for _, location := range slices.Compact([]string{name, id.Host, formatAddress(id), toRackPath(node.Spec)}) {
			nodesByLocation[location] = append(nodesByLocation[location], name)
		}
	}
	return nodesByLocation
}

func toRackPath(node *spec.Node) string {
	if node.Rack == "" {
		return defaultRack
	}
	return "/" + node.Rack
}
