package queueimport

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const capacityPrefix = "yarn.scheduler.capacity."

// A capacityReader reads a capacity-scheduler.xml.
type capacityReader struct {
	*properties
	hasLabelCapacity map[string]bool // the paths of queues that have a capacity for some node label
}

// readCapacityScheduler builds the queue tree from document, and returns its placement policy.
func (im *importer) readCapacityScheduler(document *element) []placementRule {
	r := capacityReader{im.readProperties(document), map[string]bool{}}
	for name := range r.values {
		if path, rest, ok := strings.Cut(name, ".accessible-node-labels."); ok && strings.HasSuffix(rest, ".capacity") {
			r.hasLabelCapacity[strings.TrimPrefix(path, capacityPrefix)] = true
		}
	}
	r.declareChildren(im.root)
	if im.root.isLeaf() {
		im.recordError(im.newDefaultSetting(capacityPrefix+"root.queues"), "the property is not set, so the file has no queues; "+
			"expected a capacity-scheduler.xml or a fair-scheduler.xml")
	}
	if im.err != nil {
		return nil
	}
	r.readQueue(im.root, clusterRatios{guaranteed: 1, effectiveMax: 1}, false)
	r.readLifetimes(im.root, lifetimes{}, spec.TimeLimits{})
	r.readClusterSettings()
	policy := r.readMappings()
	r.noteUnreadProperties()
	return policy
}

func (r capacityReader) getGlobalSetting(key string) *setting {
	return r.getProperty(capacityPrefix + key)
}

func (r capacityReader) getQueueSetting(q *queue, key string) *setting {
	return r.getGlobalSetting(q.yarnPath + "." + key)
}

// newDefaultQueueSetting returns a setting for a note about a key that q leaves at its default.
func (r capacityReader) newDefaultQueueSetting(q *queue, key string) *setting {
	return r.newDefaultSetting(capacityPrefix + q.yarnPath + "." + key)
}

func (r capacityReader) declareChildren(parent *queue) {
	list := r.getQueueSetting(parent, "queues")
	for name := range strings.SplitSeq(r.readString(list), ",") {
		if name = trimJavaSpace(name); name != "" && r.err == nil && parent.childrenByName[name] == nil {
			r.declareChildren(r.getOrAddChild(parent, name, list))
		}
	}
}

// clusterRatios holds a queue's guarantee and effective maximum as fractions of the cluster. A
// value is NaN if it depends on the cluster's size.
type clusterRatios struct{ guaranteed, effectiveMax float64 }

func (r capacityReader) readQueue(q *queue, ratios clusterRatios, protected bool) {
	q.submitACL, q.adminACL = r.getACLSetting(q, "acl_submit_applications"), r.getACLSetting(q, "acl_administer_queue")
	switch state := r.getQueueSetting(q, "state"); {
	case r.hasValue(state, "stopped") || r.hasValue(state, "draining"):
		r.closeQueue(q, state, "A stopped queue accepts no apps")
	case state != nil && !r.hasValue(state, "running"):
		r.rejectValue(state, "RUNNING or STOPPED")
	}
	// In YARN, unlike in Bobbin, a child can override disable_preemption, so set Protected only on
	// leaves.
	if s := r.getQueueSetting(q, "disable_preemption"); r.hasValue(s, "true") || r.hasValue(s, "false") {
		protected = r.hasValue(s, "true")
	}
	maxParallel := cmp.Or(r.getQueueSetting(q, "max-parallel-apps"), r.getGlobalSetting("max-parallel-apps"))
	if q.MaxApps = r.readAppCount(maxParallel); q.MaxApps != nil && q == r.root {
		r.addNote(Changed, maxParallel, rootLimitNote)
	}
	for _, key := range []string{"auto-create-child-queue.enabled", "auto-queue-creation-v2.enabled"} {
		if s := r.getQueueSetting(q, key); r.hasValue(s, "true") {
			q.autoCreate = s
			r.addNote(Changed, s, "Bobbin does not create queues dynamically. A parent with no children becomes one leaf queue that its users share.")
		}
	}
	if q.isLeaf() {
		q.Protected = protected
		r.readLeaf(q, ratios)
		return
	}
	r.readChildCapacities(q)
	for _, child := range q.children {
		childRatios := clusterRatios{ratios.guaranteed * toRatioOrNaN(child.Guaranteed), ratios.effectiveMax * toRatioOrNaN(child.Max)}
		if child.Guaranteed == nil {
			childRatios.guaranteed = math.NaN()
		}
		r.readQueue(child, childRatios, protected)
	}
}

// getACLSetting returns an ACL property of q. It includes an empty one, which Hadoop ignores but
// the author meant to allow no one.
func (r capacityReader) getACLSetting(q *queue, key string) *setting {
	return cmp.Or(r.getQueueSetting(q, key), r.empty[capacityPrefix+q.yarnPath+"."+key])
}

// readChildCapacities reads the capacity and maximum of each child of parent. YARN shares spare
// resources in proportion to the capacities, so they also determine the weights.
func (r capacityReader) readChildCapacities(parent *queue) {
	sizes, queuesByMode := map[*queue]float64{}, map[string][]*queue{}
	for _, q := range parent.children {
		q.guaranteeSetting = cmp.Or(r.getQueueSetting(q, "capacity"), r.newDefaultQueueSetting(q, "capacity"))
		q.Max = r.readMaxCapacity(r.getQueueSetting(q, "maximum-capacity"))
		mode, size := r.readGuarantee(q)
		sizes[q] = size
		if size > 0 {
			queuesByMode[mode] = append(queuesByMode[mode], q)
		} else {
			q.Weight = new(int64(0))
		}
	}
	for _, mode := range slices.Sorted(maps.Keys(queuesByMode)) {
		var sum float64
		for _, q := range queuesByMode[mode] {
			sum += sizes[q]
		}
		for _, q := range queuesByMode[mode] {
			switch q.Weight = r.convertWeight(q.guaranteeSetting, sizes[q]); {
			case len(queuesByMode) > 1:
				r.addNote(Changed, q.guaranteeSetting, "These sibling queues mix capacity modes. A percentage is relative to the parent's entire guarantee, a weight guarantees nothing, "+
					"and the weights that divide spare capacity are not comparable between modes; check the weights.")
				if mode == "weight" {
					q.Guaranteed = nil
				}
			case mode == "weight":
				q.Guaranteed = toRelativeQuota(sizes[q] / sum)
			case mode == "percent" && sum < 99.9:
				r.addNote(Changed, q.guaranteeSetting, "The capacities of these sibling queues total less than 100, which YARN rejects. The remainder is not guaranteed to any queue.")
			}
		}
	}
}

// readGuarantee sets q.Guaranteed from the capacity property. It returns the capacity mode
// ("percent", "weight" or "amounts"), and a size that is comparable among siblings of that mode.
func (r capacityReader) readGuarantee(q *queue) (mode string, size float64) {
	text := r.readString(q.guaranteeSetting)
	q.Guaranteed = toRelativeQuota(0)
	if text == "" {
		r.addNote(Changed, q.guaranteeSetting, "The capacity is not set, so the queue has no guarantee.")
		return "percent", 0
	}
	if strings.HasPrefix(text, "[") {
		if q.Guaranteed = cmp.Or(r.readQuota(q.guaranteeSetting), q.Guaranteed); q.Guaranteed.IsRelative() {
			return "percent", 100 * toRatio(q.Guaranteed)
		}
		return "amounts", float64(q.Guaranteed.Amounts[resource.Memory]) / (1 << 30)
	}
	number, weighted := strings.CutSuffix(text, "w")
	size, ok := parseNumber(strings.TrimSuffix(number, "%"))
	switch {
	case !ok || size < 0 || size > 100 && !weighted:
		r.rejectValue(q.guaranteeSetting, "a percentage from 0 to 100, a weight such as 2w, or like [memory=4096,vcores=2]")
		return "percent", 0
	case weighted:
		return "weight", size
	}
	q.Guaranteed = toRelativeQuota(size / 100)
	return "percent", size
}

func (r capacityReader) readMaxCapacity(s *setting) *spec.Quota {
	text := cmp.Or(r.readString(s), "-1")
	if strings.HasPrefix(text, "[") {
		quota := r.readQuota(s)
		// The Capacity Scheduler treats a maximum of 0 as unset.
		maps.DeleteFunc(quota.GetAmounts(), func(_ string, amount int64) bool { return amount == 0 })
		if _, limited := quota.GetAmounts()[resource.CPU]; limited && !r.usesDominantCalculator() {
			r.addNote(Changed, s, "The vcores maximum is a hard limit in Bobbin. YARN enforces it only with DominantResourceCalculator.")
		}
		if quota.SizeVT() == 0 {
			return nil
		}
		return quota
	}
	switch n, ok := parseNumber(strings.TrimSuffix(text, "%")); {
	case !ok || n > 100 || n < 0 && n != -1:
		r.rejectValue(s, "a percentage from 0 to 100, -1, or like [memory=4096,vcores=2]")
	case n >= 0 && n < 100:
		return toRelativeQuota(n / 100)
	}
	return nil
}

func (r capacityReader) readLeaf(q *queue, ratios clusterRatios) {
	masterPercent := cmp.Or(r.getQueueSetting(q, "maximum-am-resource-percent"), r.getGlobalSetting("maximum-am-resource-percent"))
	q.MaxMasterShare = toMillionths(r.readNumber(masterPercent, 0.1))
	r.addNote(Changed, cmp.Or(masterPercent, r.newDefaultSetting(capacityPrefix+"maximum-am-resource-percent")),
		"Converted to max_master_share. In addition, the application masters under a parent queue are limited in total to the largest share among its leaf queues.")
	if q.autoCreate != nil {
		return // the remaining settings apply to each dynamic child, not to the leaf that replaces them
	}
	switch order := r.getQueueSetting(q, "ordering-policy"); {
	case r.hasValue(order, "fair") || strings.HasSuffix(r.readString(order), ".FairOrderingPolicy"):
	case order != nil && !r.hasValue(order, "fifo"):
		r.addNote(Changed, order, "Only the fair and fifo ordering policies are supported, so fifo is used.")
		fallthrough
	default:
		q.Order = new(spec.Queue_ORDER_FIFO)
	}
	share := cmp.Or(r.getQueueSetting(q, "minimum-user-limit-percent"), r.getGlobalSetting("minimum-user-limit-percent"))
	if percent := r.readNumber(share, 100); percent < 100 {
		q.UserShare = toMillionths(percent / 100)
		r.addNote(Changed, share, "Converted to user_share, which is a fraction of the queue's effective maximum, not of its current usage. "+
			"A user can exceed it to take resources that no other user can use.")
	}
	r.readUserLimit(q, ratios)
	r.readAppLimit(q, ratios)
}

// readUserLimit converts user-limit-factor, a multiple of the queue's guarantee, to UserMax, which
// is either absolute amounts or a fraction of the effective maximum.
func (r capacityReader) readUserLimit(q *queue, ratios clusterRatios) {
	explicit := cmp.Or(r.getQueueSetting(q, "user-limit-factor"), r.getGlobalSetting("user-limit-factor"))
	factor, s := r.readNumber(explicit, 1), cmp.Or(explicit, r.newDefaultQueueSetting(q, "user-limit-factor"))
	switch limit := ratios.guaranteed * factor / ratios.effectiveMax; {
	case factor < 0 || ratios.guaranteed == 0 || ratios.effectiveMax == 0 || limit > 1-1e-6:
		return
	case len(q.Guaranteed.GetAmounts()) > 0:
		// Without DominantResourceCalculator, YARN enforces only memory.
		q.UserMax = scaleAmounts(q.Guaranteed.Amounts, factor)
		maps.DeleteFunc(q.UserMax.Amounts, func(name string, amount int64) bool {
			return amount == 0 || name != resource.Memory && !r.usesDominantCalculator()
		})
		if len(q.UserMax.Amounts) == 0 {
			q.UserMax = nil
			return
		}
	case math.IsNaN(limit):
		r.addNote(Dropped, s, "The limit depends on the cluster's size, because the queue and its ancestors mix percentages and absolute amounts; set user_max manually.")
		return
	default:
		q.UserMax = toRelativeQuota(limit)
	}
	r.addNote(Changed, s, "The factor (1 by default) is converted to user_max, which applies even on an idle cluster. YARN lets a user exceed the limit by one container, "+
		"but Bobbin does not, so a container larger than the limit never runs. Remove user_max to let one user fill the queue.")
}

func (r capacityReader) readAppLimit(q *queue, ratios clusterRatios) {
	queueLimit := r.getQueueSetting(q, "maximum-applications")
	if globalQueueLimit := r.getGlobalSetting("global-queue-max-application"); r.readNumber(globalQueueLimit, -1) > 0 && r.readNumber(queueLimit, -1) < 0 {
		queueLimit = globalQueueLimit
	}
	clusterLimit := r.getGlobalSetting("maximum-applications")
	switch n := r.readNumber(queueLimit, -1); {
	case n == 0:
		r.closeQueue(q, queueLimit, "A limit of 0 allows no apps")
	case n > 0:
		if maxApps := r.readAppCount(queueLimit); q.MaxApps == nil || maxApps != nil && *maxApps < *q.MaxApps {
			q.MaxApps = maxApps
		}
		r.addNote(Changed, queueLimit, "Converted to max_apps. Apps over the limit wait, whereas YARN rejects them.")
	case r.readNumber(clusterLimit, 10_000)*ratios.guaranteed < 1 && !r.hasLabelCapacity[q.yarnPath] && !q.closed:
		r.closeQueue(q, q.guaranteeSetting, "A queue's share of maximum-applications is proportional to its capacity, and this share is less than one app")
	}
	r.addNote(Dropped, clusterLimit, "Bobbin has fixed limits of %d apps per cluster and %d per user. "+
		"max_apps limits the running apps of a queue.", spec.MaxApps, spec.MaxUserApps)
}

func (r capacityReader) usesDominantCalculator() bool {
	return strings.HasSuffix(r.readString(r.getGlobalSetting("resource-calculator")), "DominantResourceCalculator")
}

// readClusterSettings reads the properties that apply to the whole cluster.
func (r capacityReader) readClusterSettings() {
	if !r.usesDominantCalculator() {
		r.addNote(Changed, cmp.Or(r.getGlobalSetting("resource-calculator"), r.newDefaultSetting(capacityPrefix+"resource-calculator")), dominantResourceNote)
	}
	switch delay := r.getGlobalSetting("node-locality-delay"); {
	case delay == nil:
	case r.readNumber(delay, 0) <= 0:
		r.config.Settings.LocalityWaitMs = 0
	default:
		r.config.Settings.LocalityWaitMs = 1000
		r.addNote(Changed, delay, "Converted to a locality_wait of 1s. YARN counts node heartbeats, at most one per node, which takes about a second.")
	}
	if r.queueCount > 1 {
		r.addNote(Dropped, r.newDefaultSetting("preemption"), "YARN enables preemption in yarn-site.xml, which is not imported, so no queue preempts. "+
			"To enable preemption, set preempt_after on the queues.")
	}
	for _, key := range []string{"capacity", "maximum-capacity"} {
		if s := r.getQueueSetting(r.root, key); s != nil {
			if n, _ := parseNumber(s.value); n != 100 && n != -1 {
				r.addNote(Ignored, s, "The root queue always has the whole cluster.")
			}
		}
	}
}

// noteUnreadProperties adds a note for every property that the import did not consume.
func (r capacityReader) noteUnreadProperties() {
	for _, name := range slices.Sorted(maps.Keys(r.values)) {
		s := r.values[name]
		if r.consumed[name] {
			continue
		}
		key, hasPrefix := strings.CutPrefix(name, capacityPrefix)
		path, isQueueKey := strings.CutPrefix(key, "root.")
		if isQueueKey {
			_, key = r.findDeepestQueue(path)
		}
		switch {
		case !hasPrefix:
			r.addNote(Dropped, s, "Only properties that start with %s are imported.", capacityPrefix)
		case r.noteUnsupported(capacityUnsupportedSettings, key, s):
		case isQueueKey && strings.Contains(key, "."):
			r.addNote(Ignored, s, "This property is for a queue that is not listed in its parent's queues property.")
		default:
			r.addNote(Dropped, s, "This property is misspelled or has no equivalent in Bobbin.")
		}
	}
}
