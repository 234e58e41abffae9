package queueimport

import (
	"regexp"
	"slices"
)

// An unsupportedSetting is the note for the settings whose keys match keyPattern, which are not
// converted.
type unsupportedSetting struct {
	keyPattern *regexp.Regexp
	kind       Kind
	text       string
}

func newUnsupportedSetting(keyPattern string, kind Kind, text string) unsupportedSetting {
	return unsupportedSetting{regexp.MustCompile(`^(?:` + keyPattern + `)$`), kind, text}
}

// noteUnsupported adds a note about s from the first entry of unsupported that matches key, and
// reports whether one matched.
func (im *importer) noteUnsupported(unsupported []unsupportedSetting, key string, s *setting) bool {
	i := slices.IndexFunc(unsupported, func(e unsupportedSetting) bool { return e.keyPattern.MatchString(key) })
	if i >= 0 {
		im.addNote(unsupported[i].kind, s, "%s", unsupported[i].text)
	}
	return i >= 0
}

const (
	noReservationsNote   = "Advance reservations are not supported."
	noContainerLimitNote = "Queues have no limit on container size; max and user_max limit total usage."
	noUserAppLimitNote   = "There is no limit on a user's running apps; max_apps limits a queue's apps, and user_max limits a user's resources."
	noAutoCreationNote   = "This setting applies to dynamically created queues, and Bobbin does not create queues dynamically."
	leafOnlyNote         = "This setting applies only to leaf queues."
)

var capacityUnsupportedSettings = []unsupportedSetting{
	newUnsupportedSetting(`acl_submit_jobs|acl_administer_jobs|acl_administer_queues|acl_submit_job|acl_submit_application`, Access,
		"YARN does not read this property, so it neither grants nor denies access. The ACL properties are acl_submit_applications and acl_administer_queue."),
	newUnsupportedSetting(`(leaf-queue-template|auto-queue-creation-v2|auto-create-child-queue)\..*`, Dropped, noAutoCreationNote),
	newUnsupportedSetting(`accessible-node-labels(\..*)?|default-node-label-expression`, Access,
		"Node labels do not partition the cluster. Any queue may use any node, capacities refer to the whole cluster, and each app requests the labels that it needs."),
	newUnsupportedSetting(`acl_application_max_priority`, Access, "Any user who may submit may set any priority. Priority applies only within the queue."),
	newUnsupportedSetting(`acl_\w+_reservations|reservable|reservation-.*|show-reservations-as-queues|(average|instantaneous-max)-capacity`, Dropped, noReservationsNote),
	newUnsupportedSetting(`maximum-allocation(-mb|-vcores)?`, Dropped, noContainerLimitNote),
	newUnsupportedSetting(`(maximum|default)-application-lifetime`, Ignored, "This setting applies only to a queue, such as root."),
	newUnsupportedSetting(`default-application-priority|workflow-priority-mappings.*`, Dropped, "An app's priority is 0 unless the app sets one."),
	newUnsupportedSetting(`priority`, Dropped, "Queues have no priority; use guaranteed and weight."),
	newUnsupportedSetting(`user-settings\..*`, Dropped, "Per-user weights are not supported."),
	newUnsupportedSetting(`user\.(.*\.)?max-parallel-apps`, Dropped, noUserAppLimitNote),
	newUnsupportedSetting(`ordering-policy`, Dropped, "Only leaf queues have an ordering policy. A parent queue serves the child that is furthest below its share."),
	newUnsupportedSetting(`ordering-policy\..*`, Dropped, "Ordering policies have no options."),
	newUnsupportedSetting(`user-limit-factor|minimum-user-limit-percent|maximum-applications|maximum-am-resource-percent`, Ignored, leafOnlyNote),
	newUnsupportedSetting(`intra-queue-preemption\..*`, Dropped, "`preemptable: false` disables both intra-queue and inter-queue preemption; there is no separate setting."),
	newUnsupportedSetting(`rack-locality-additional-delay`, Dropped, "One setting, locality_wait, gives the delay for both node and rack locality."),
	newUnsupportedSetting(`(per-node-heartbeat|schedule-asynchronously|multi-node-sorting)\..*|multi-node-placement-enabled`, Dropped,
		"Containers are placed as soon as resources are free, not on node heartbeats."),
}

var fairUnsupportedSettings = []unsupportedSetting{
	newUnsupportedSetting(`user|userMaxAppsDefault`, Dropped, noUserAppLimitNote),
	newUnsupportedSetting(`maxChildResources`, Dropped, noAutoCreationNote),
	newUnsupportedSetting(`maxContainerAllocation`, Dropped, noContainerLimitNote),
	newUnsupportedSetting(`reservation(-.*)?|acl\w+Reservations`, Dropped, noReservationsNote),
	newUnsupportedSetting(`(min|max)(Maps|Reduces)|maxRunningJobs|(user|pool)MaxJobsDefault|defaultPoolSchedulingMode`, Ignored,
		"This setting is from MapReduce 1, and YARN ignores it."),
}
