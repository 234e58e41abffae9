package queueimport

import (
	"cmp"
	"math"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A fairReader reads a fair-scheduler.xml.
type fairReader struct {
	*importer
	defaults map[string]*setting
	settings map[*queue]map[string]*setting
}

// queueKeys and defaultKeys map the supported elements of <queue> and of <allocations> to the keys
// under which their settings are stored.
var (
	queueKeys = buildKeyMap("minResources", "maxResources", "maxRunningApps", "maxAMShare", "weight", "schedulingPolicy", "schedulingMode=schedulingPolicy",
		"aclSubmitApps", "aclAdministerApps", "allowPreemptionFrom",
		"minSharePreemptionTimeout", "fairSharePreemptionTimeout", "fairSharePreemptionThreshold")
	defaultKeys = buildKeyMap("queueMaxResourcesDefault=maxResources", "queueMaxAppsDefault=maxRunningApps", "queueMaxAMShareDefault=maxAMShare",
		"defaultQueueSchedulingPolicy=schedulingPolicy", "defaultQueueSchedulingMode=schedulingPolicy",
		"defaultMinSharePreemptionTimeout=minSharePreemptionTimeout", "defaultFairSharePreemptionThreshold=fairSharePreemptionThreshold",
		"defaultFairSharePreemptionTimeout=fairSharePreemptionTimeout", "fairSharePreemptionTimeout="+legacyTimeoutKey)
)

// legacyTimeoutKey stores a top-level fairSharePreemptionTimeout, the old name of
// defaultFairSharePreemptionTimeout. It applies only if the new name is not set.
const legacyTimeoutKey = "oldTimeout"

// buildKeyMap parses entries of the form "element=key", or "element" if the key is the same.
func buildKeyMap(entries ...string) map[string]string {
	keysByElement := map[string]string{}
	for _, entry := range entries {
		elementName, key, _ := strings.Cut(entry, "=")
		keysByElement[elementName] = cmp.Or(key, elementName)
	}
	return keysByElement
}

// readFairScheduler builds the queue tree from document, and returns its placement policy.
func (im *importer) readFairScheduler(document *element) []placementRule {
	r := fairReader{im, map[string]*setting{}, map[*queue]map[string]*setting{}}
	var policy *element
	for _, e := range document.children {
		switch name := trimJavaSpace(e.getAttr("name")); {
		case isQueue(e) && strings.EqualFold(name, spec.Root):
			im.root.source = e.toSetting(spec.Root)
			r.declareQueue(im.root, e)
		case isQueue(e):
			r.declareChild(im.root, e)
		case e.name == "queuePlacementPolicy":
			if policy != nil {
				r.addNote(Ignored, policy.toSetting(e.name), "This policy is overridden by the one on line %d.", e.line)
			}
			policy = e
		case e.name == "user":
			r.noteUnsupported(fairUnsupportedSettings, e.name, e.toSetting("user "+name+" maxRunningApps"))
		default:
			r.storeSetting(r.defaults, defaultKeys, e, e.name)
		}
	}
	rules := r.readPlacementPolicy(policy)
	if im.err == nil {
		r.readQueue(im.root, preemptionSettings{
			r.defaults["minSharePreemptionTimeout"], cmp.Or(r.defaults["fairSharePreemptionTimeout"], r.defaults[legacyTimeoutKey]),
			r.defaults["fairSharePreemptionThreshold"],
		}, 1)
	}
	return rules
}

func isQueue(e *element) bool { return e.name == "queue" || e.name == "pool" }

func (r fairReader) declareChild(parent *queue, e *element) {
	name := trimJavaSpace(e.getAttr("name"))
	if name == "" {
		r.recordError(e.toSetting("<"+e.name+">"), `the name attribute is missing; write, for example, <queue name="etl">`)
	}
	if r.err == nil {
		r.declareQueue(r.getOrAddChild(parent, name, e.toSetting(parent.yarnPath+"."+name)), e)
	}
}

// declareQueue collects the settings and children of q from e. A queue that is declared twice gets
// those of both declarations.
func (r fairReader) declareQueue(q *queue, e *element) {
	if r.settings[q] == nil {
		r.settings[q] = map[string]*setting{}
	}
	if e.getAttr("type") == "parent" {
		q.autoCreate = e.toSetting(q.yarnPath + " type")
	}
	for _, field := range e.children {
		if isQueue(field) {
			r.declareChild(q, field)
		} else {
			r.storeSetting(r.settings[q], queueKeys, field, q.yarnPath+" "+field.name)
		}
	}
}

// storeSetting stores e in settings if keysByElement lists it, and otherwise adds a note. name
// identifies e in notes.
func (r fairReader) storeSetting(settings map[string]*setting, keysByElement map[string]string, e *element, name string) {
	s, key := e.toSetting(name), keysByElement[e.name]
	switch {
	case key != "" && len(e.children) > 0:
		r.recordError(s, "the element must contain only text, but contains <%s>", e.children[0].name)
	case key != "":
		if len(e.textSections) > 1 {
			s.value = string(e.textSections[0])
			r.addNote(Ignored, s, "The element has several text sections, and only the first is used.")
		}
		r.noteOverridden(settings[key], s)
		settings[key] = s
	case queueKeys[e.name] != "":
		r.addNote(Ignored, s, "YARN reads this element only inside a <queue>.")
	case defaultKeys[e.name] != "" || e.name == "queuePlacementPolicy":
		r.addNote(Ignored, s, "YARN reads this element only directly inside <allocations>.")
	case !r.noteUnsupported(fairUnsupportedSettings, e.name, s):
		r.addNote(Ignored, s, "YARN does not recognize this element here, and ignores it and its content.")
	}
}

// getSettingOrDefault returns the setting of q for key, or else the file-wide default.
func (r fairReader) getSettingOrDefault(q *queue, key string) *setting {
	return cmp.Or(r.settings[q][key], r.defaults[key])
}

// preemptionSettings holds the preemption settings that a queue inherits from its parent.
type preemptionSettings struct{ minShareTimeout, fairShareTimeout, threshold *setting }

// readQueue reads q and its descendants. effectiveMax is the parent's effective maximum as a
// fraction of the cluster, or NaN if that is set in absolute amounts.
func (r fairReader) readQueue(q *queue, preemption preemptionSettings, effectiveMax float64) {
	settings := r.settings[q]
	q.submitACL, q.adminACL = settings["aclSubmitApps"], settings["aclAdministerApps"]
	q.Protected = settings["allowPreemptionFrom"] != nil && !r.hasValue(settings["allowPreemptionFrom"], "true")
	q.MaxApps, q.Max = r.readAppCount(r.getSettingOrDefault(q, "maxRunningApps")), r.readQuota(r.getSettingOrDefault(q, "maxResources"))
	preemption = preemptionSettings{
		cmp.Or(settings["minSharePreemptionTimeout"], preemption.minShareTimeout), cmp.Or(settings["fairSharePreemptionTimeout"], preemption.fairShareTimeout),
		cmp.Or(settings["fairSharePreemptionThreshold"], preemption.threshold),
	}
	if q == r.root {
		r.noteRootSettings()
	} else {
		effectiveMax = r.readWeightAndQuotas(q, effectiveMax)
	}
	r.readOrder(q)
	if q.isLeaf() {
		r.readMasterShare(q)
		r.readPreemption(q, preemption)
	} else {
		r.addNote(Ignored, settings["maxAMShare"], leafOnlyNote)
	}
	for _, child := range q.children {
		r.readQueue(child, preemption, effectiveMax)
	}
}

func (r fairReader) noteRootSettings() {
	if r.root.MaxApps != nil {
		r.addNote(Changed, r.getSettingOrDefault(r.root, "maxRunningApps"), rootLimitNote)
	}
	if r.root.Max != nil {
		r.addNote(Changed, r.getSettingOrDefault(r.root, "maxResources"), rootLimitNote)
	}
	r.addNote(Ignored, r.settings[r.root]["minResources"], "The root queue always has the whole cluster.")
}

// readWeightAndQuotas reads the weight, guarantee and maximum of q, and returns its effective
// maximum as a fraction of the cluster. YARN's percentages are relative to the cluster, and
// Bobbin's to parentMax, the parent's effective maximum.
func (r fairReader) readWeightAndQuotas(q *queue, parentMax float64) float64 {
	weight, maxResources := r.settings[q]["weight"], r.getSettingOrDefault(q, "maxResources")
	q.Weight = r.convertWeight(weight, r.readNumber(weight, 1))
	q.guaranteeSetting = r.settings[q]["minResources"]
	if q.Guaranteed = r.readQuota(q.guaranteeSetting); q.Guaranteed.IsRelative() && q.parent != r.root {
		r.addNote(Changed, q.guaranteeSetting, "In Bobbin, the percentage is relative to the parent's guarantee or effective maximum, not to the cluster.")
	}
	if q.parent == r.root {
		q.Max = minQuota(q.Max, r.root.Max)
	}
	if amounts := q.Max.GetAmounts(); getAmountOrMax(q.Max, resource.CPU) == 0 && amounts[resource.Memory] > 0 {
		r.addNote(Changed, maxResources, "With 0 vcores, no container that needs CPU can run, although early YARN releases allowed it. "+
			"If that is not intended, remove cpu from max.")
	}
	switch {
	case !q.Max.IsRelative():
	case toRatio(q.Max) >= parentMax || toRatio(q.Max) == 1:
		q.Max = nil
	case math.IsNaN(parentMax):
		r.addNote(Changed, maxResources, "In Bobbin, the percentage is relative to the parent's maximum, which is in absolute amounts, not to the cluster.")
	default:
		q.Max = toRelativeQuota(toRatio(q.Max) / parentMax)
	}
	return parentMax * toRatioOrNaN(q.Max)
}

func (r fairReader) readOrder(q *queue) {
	s := cmp.Or(r.getSettingOrDefault(q, "schedulingPolicy"), r.newDefaultSetting("defaultQueueSchedulingPolicy"))
	policy := strings.ToLower(r.readString(s))
	switch policy[strings.LastIndexByte(policy, '.')+1:] {
	case "drf", "dominantresourcefairnesspolicy":
	case "", "fair", "fairsharepolicy":
		r.addNote(Changed, s, dominantResourceNote)
	case "fifo", "fifopolicy":
		if q.isLeaf() {
			q.Order = new(spec.Queue_ORDER_FIFO)
		} else {
			r.addNote(Dropped, r.settings[q]["schedulingPolicy"], leafOnlyNote)
		}
	default:
		r.addNote(Changed, s, "Only the fair and fifo ordering policies are supported, so fair is used.")
	}
}

func (r fairReader) readMasterShare(q *queue) {
	s := r.getSettingOrDefault(q, "maxAMShare")
	if s == nil {
		return
	}
	if share := r.readNumber(s, 0); share < 0 {
		q.MaxMasterShare = toMillionths(1)
	} else {
		q.MaxMasterShare = toMillionths(share)
		r.addNote(Changed, s, "Converted to max_master_share, which is a fraction of the queue's effective maximum, not of its fair share. "+
			"One application master can always start.")
	}
}

// readPreemption sets PreemptAfterMs of the leaf q to the shorter of the timeouts that can trigger
// preemption in YARN.
func (r fairReader) readPreemption(q *queue, preemption preemptionSettings) {
	threshold := r.readNumber(preemption.threshold, 0.5)
	if threshold > 1 {
		r.addNote(Ignored, preemption.threshold, "The threshold is a fraction of the fair share, and YARN caps it at 1. Did you mean fairSharePreemptionTimeout?")
	} else {
		r.addNote(Dropped, preemption.threshold, "Bobbin has no threshold: an app preempts whenever it is below its full share.")
	}
	hasGuarantee := q.Guaranteed.GetFraction() > 0
	for _, amount := range q.Guaranteed.GetAmounts() {
		hasGuarantee = hasGuarantee || amount > 0
	}
	if !hasGuarantee {
		r.addNote(Ignored, preemption.minShareTimeout, "This timeout has no effect on a leaf queue with no minResources.")
		preemption.minShareTimeout = nil
	}
	if threshold <= 0 {
		r.addNote(Ignored, preemption.fairShareTimeout, "This timeout has no effect on a leaf queue whose threshold is 0.")
		preemption.fairShareTimeout = nil
	}
	for _, s := range []*setting{preemption.minShareTimeout, preemption.fairShareTimeout} {
		ms := 1000 * r.readNumber(s, -1)
		if ms < 0 || ms > spec.MaxDurationMs {
			r.addNote(Changed, s, "The timeout is negative or longer than a year, so it never triggers preemption.")
			continue
		}
		if q.PreemptAfterMs == nil || int64(ms) < *q.PreemptAfterMs {
			q.PreemptAfterMs = new(int64(ms))
		}
		r.addNote(Changed, s, "The shorter of a leaf queue's timeouts is converted to preempt_after, "+
			"after which an app preempts up to its full share, regardless of cluster utilization. "+
			"Remove preempt_after unless yarn.scheduler.fair.preemption is true in your yarn-site.xml.")
	}
}
