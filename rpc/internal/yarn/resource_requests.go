package yarn

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
)

// An askOrigin holds the attempt and the ResourceRequest fields that every grant must echo to the
// master. It is encoded in the ask's key.
type askOrigin struct {
	attempt             uint32
	priority            int32
	allocationRequestID int64
}

// askKeyPrefixFormat must not change, because ask keys are in the replicated state.
const askKeyPrefixFormat = "attempt %d, priority %d, request %d:"

// formatAskKey returns the ask key for o and size. It includes size because YARN tracks requests of
// different sizes separately.
func (o askOrigin) formatAskKey(size *spec.Resources) string {
	key := fmt.Appendf(nil, askKeyPrefixFormat+" %d MB, %d vcores", o.attempt, o.priority, o.allocationRequestID, size.Memory/mebibyte, size.Cpu/milliCPUPerCore)
	for _, name := range slices.Sorted(maps.Keys(size.Named)) {
		key = fmt.Appendf(key, ", %d %s", size.Named[name], name)
	}
	return string(key)
}

// parseAskKey returns the origin encoded in key. A key of another form, such as that of the
// master's own ask, is attributed to currentAttempt.
func parseAskKey(key string, currentAttempt uint32) (o askOrigin) {
	if _, err := fmt.Sscanf(key, askKeyPrefixFormat, &o.attempt, &o.priority, &o.allocationRequestID); err != nil {
		return askOrigin{attempt: currentAttempt}
	}
	return o
}

// anyLocation is the location of the ResourceRequest that gives an ask's container count. Requests
// for hosts and racks only state locality preferences for those same containers.
const anyLocation = "*"

func isLocalityRelaxed(request *hadoop.ResourceRequest) bool {
	return valueOrDefault(request.Relax, true)
}

// An askTranslator converts the ResourceRequests and blacklist of one allocate call to asks.
type askTranslator struct {
	state *fsm.State
	app   *fsm.App
	// undeliveredGrants counts, for each ask, the grants that the master has not received.
	undeliveredGrants map[fsm.AskID]uint64
	yarnNodes         func() nodeList
	nodesByLocation   func() map[string][]string
	changedAsks       map[string]*spec.Ask // keyed by Ask.Key
}

func newAskTranslator(state *fsm.State, app *fsm.App, received position) *askTranslator {
	t := &askTranslator{state: state, app: app, undeliveredGrants: map[fsm.AskID]uint64{}, changedAsks: map[string]*spec.Ask{}}
	t.yarnNodes = sync.OnceValue(func() nodeList { return listYarnNodes(state) })
	t.nodesByLocation = sync.OnceValue(func() map[string][]string { return t.yarnNodes().indexByLocation() })
	for c := range state.ContainersAfter(app, received.Container) {
		t.undeliveredGrants[c.Ask]++
	}
	return t
}

// markChanged adds a copy of existing to t.changedAsks, unless it is already there.
func (t *askTranslator) markChanged(existing *fsm.Ask) {
	if t.changedAsks[existing.Spec.Key] == nil {
		ask := existing.Spec.CloneVT()
		ask.Total = existing.Total
		t.changedAsks[ask.Key] = ask
	}
}

// applyRequests merges requests into the app's asks. A master sends only the ResourceRequests that
// have changed since its last call.
func (t *askTranslator) applyRequests(requests []*hadoop.ResourceRequest) error {
	const opportunistic = 2
	requestsByKey := map[string][]*hadoop.ResourceRequest{}
	for _, request := range requests {
		size, err := toContainerSize(request.Size)
		switch {
		case err != nil:
			return err
		case request.Count < 0:
			return invalidResourceRequest.Errorf("a ResourceRequest has a negative container count: %d", request.Count)
		case request.Execution.GetType() == opportunistic:
			return invalidResourceRequest.Errorf("Bobbin does not support opportunistic containers; use the execution type GUARANTEED")
		}
		key := askOrigin{getCurrentAttempt(t.app), request.Priority.GetValue(), valueOrDefault(request.Id, -1)}.formatAskKey(size)
		if existing := t.state.AskByKey(t.app, key); existing != nil {
			t.markChanged(existing)
		} else if t.changedAsks[key] == nil {
			// Negate the priority, because YARN serves lower numbers first.
			t.changedAsks[key] = &spec.Ask{Key: key, Resources: size, Priority: -max(request.Priority.GetValue(), -1<<30), Require: buildRequiredLabels("")}
		}
		requestsByKey[key] = append(requestsByKey[key], request)
	}
	for key, requests := range requestsByKey {
		if err := t.updateTotal(t.changedAsks[key], requests); err != nil {
			return err
		}
		t.updateLocality(t.changedAsks[key], requests)
	}
	return nil
}

// updateTotal converts the master's outstanding container count to the cumulative ask.Total. The
// master computed that count from the grants that it has received, so undelivered grants are part
// of it and must not be added again. If the ask had no total before, its size must fit a node.
func (t *askTranslator) updateTotal(ask *spec.Ask, requests []*hadoop.ResourceRequest) error {
	existing := t.state.AskByKey(t.app, ask.Key)
	for _, request := range requests {
		if request.Place != anyLocation {
			continue
		}
		ask.Total, ask.Require, ask.LocalityWaitMs = uint64(request.Count), buildRequiredLabels(request.Label), nil
		if !isLocalityRelaxed(request) {
			ask.LocalityWaitMs = new(int64(spec.MaxDurationMs))
		}
		if existing != nil {
			ask.Total += existing.Granted - t.undeliveredGrants[existing.ID]
		}
	}
	if (existing == nil || existing.Total == 0) && ask.Total > 0 {
		return t.yarnNodes().checkFits(ask.Resources, ask.Require)
	}
	return nil
}

// updateLocality adds to the preferences of ask the hosts and racks that are requested with a
// nonzero count, and removes the others that requests name.
func (t *askTranslator) updateLocality(ask *spec.Ask, requests []*hadoop.ResourceRequest) {
	strict := ask.LocalityWaitMs != nil
	nodes, racks := toSet(ask.Prefer), toSet(ask.PreferRacks)
	for _, request := range requests {
		preferred := request.Count > 0 && isLocalityRelaxed(request)
		switch rack, isRack := strings.CutPrefix(request.Place, "/"); {
		case request.Place == anyLocation:
		case request.Place == defaultRack:
			// Clients add the default rack to every host request, so it matters only with strict
			// locality.
			racks[""] = preferred && strict
		case isRack:
			racks[sanitizeText(rack)] = preferred && (strict || t.nodesByLocation()[request.Place] != nil)
		case t.nodesByLocation()[request.Place] == nil:
			// The host may store data without being a node. Unless locality is strict, do not wait
			// for it.
			nodes[sanitizeText(request.Place)] = preferred && strict
		default:
			for _, name := range t.nodesByLocation()[request.Place] {
				nodes[name] = preferred
			}
		}
	}
	ask.Prefer, ask.PreferRacks = toSortedList(nodes), toSortedList(racks)
	ask.Prefer = ask.Prefer[:min(len(ask.Prefer), spec.MaxPlacementNames)]
	ask.PreferRacks = ask.PreferRacks[:min(len(ask.PreferRacks), spec.MaxPlacementNames)]
}

// applyBlacklist makes every changed ask avoid the nodes at the locations in blacklist. If
// blacklistChanged is true, it first marks all pending asks as changed.
func (t *askTranslator) applyBlacklist(blacklist []string, blacklistChanged bool) {
	if blacklistChanged {
		for ask := range t.state.AsksOf(t.app) {
			if ask.Pending() > 0 && !ask.Master {
				t.markChanged(ask)
			}
		}
	}
	nodes := map[string]bool{}
	for _, location := range blacklist {
		maps.Copy(nodes, toSet(t.nodesByLocation()[location]))
	}
	avoided := toSortedList(nodes)
	for _, ask := range t.changedAsks {
		ask.Avoid = avoided
	}
}

func (t *askTranslator) listChangedAsks() []*spec.Ask {
	return slices.SortedFunc(maps.Values(t.changedAsks), func(x, y *spec.Ask) int { return strings.Compare(x.Key, y.Key) })
}

// updateBlacklist returns blacklist with the additions and removals in change, sorted.
func updateBlacklist(blacklist []string, change *hadoop.AllocateRequest_Blacklist) ([]string, error) {
	locations := toSet(blacklist)
	for _, location := range change.GetAdd() {
		locations[sanitizeText(location)] = true
	}
	for _, location := range change.GetRemove() {
		delete(locations, sanitizeText(location))
	}
	switch {
	case locations[anyLocation]:
		return nil, invalidBlacklistRequest.Errorf("%s cannot be blacklisted", anyLocation)
	case len(locations) > spec.MaxPlacementNames:
		return nil, invalidBlacklistRequest.Errorf("the blacklist has %d entries, and the limit is %d", len(locations), spec.MaxPlacementNames)
	}
	return toSortedList(locations), nil
}

func toSet(names []string) map[string]bool {
	set := map[string]bool{}
	for _, name := range names {
		set[name] = true
	}
	return set
}

// toSortedList returns the keys of set whose value is true, sorted.
func toSortedList(set map[string]bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(set)), func(name string) bool { return !set[name] })
}
