package fsm

import (
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/bobbin-sched/bobbin/fsm/record"
)

// A Version numbers a format of log entries and snapshots, together with the meaning of its
// commands. Code that changes what an existing command does, including the text that it stores, must
// keep the old behavior while State.ClusterVersion is below the version that changed it.
type Version = uint32

const (
	// Version1 is the format of the first release.
	Version1 Version = 1
	// Version2 is the first format in which the cluster version is replicated.
	Version2 Version = 2

	// MaxSupportedVersion is the newest format that this build can apply. A cluster uses it only
	// once every server supports it.
	MaxSupportedVersion = Version2
)

// minVersions gives the version that introduced each field and enum value that can occur in a log
// entry or snapshot. Those of Version1 are listed in testdata/format-1/schema.txt instead. An older
// replica would ignore a newer field and diverge, so Execute rejects a command that sets one too early.
var minVersions = map[protoreflect.FullName]Version{
	"bobbin.record.Entry.compare_digests":  Version2,
	"bobbin.record.Command.set_divergence": Version2,
	"bobbin.record.Divergence.diverged":    Version2,
	"bobbin.record.Divergence.disputed":    Version2,
	"bobbin.record.Header.divergence":      Version2,

	"bobbin.record.Command.requeue": Version2,
	"bobbin.record.Requeue.app":     Version2,

	"bobbin.record.Command.remove_node":     Version2,
	"bobbin.record.RemoveNode.node":         Version2,
	"bobbin.record.Register.status":         Version2,
	"bobbin.record.Node.status":             Version2,
	"bobbin.record.Node.removal_seq":        Version2,
	"bobbin.v1.NodeStatus.unhealthy_reason": Version2,
	"bobbin.v1.NodeStatus.capabilities":     Version2,
	"bobbin.v1.Ask.capabilities":            Version2,
	"bobbin.v1.Task.capabilities":           Version2,
	"bobbin.v1.Event.KIND_NODE_UNHEALTHY":   Version2,
	"bobbin.v1.Event.KIND_NODE_HEALTHY":     Version2,
	"bobbin.v1.Event.KIND_NODE_REMOVED":     Version2,

	"bobbin.record.Command.raise_cluster_version": Version2,
	"bobbin.record.RaiseClusterVersion.version":   Version2,
	"bobbin.v1.Event.KIND_CLUSTER_UPGRADED":       Version2,

	"bobbin.record.Command.sync_clock":    Version2,
	"bobbin.record.ClockSync.cluster_ms":  Version2,
	"bobbin.record.ClockSync.unix_ms":     Version2,
	"bobbin.record.Header.clock_syncs":    Version2,
	"bobbin.record.App.losses":            Version2,
	"bobbin.record.App.master_contact_ms": Version2,

	"bobbin.record.Command.confirm_certificate": Version2,
	"bobbin.record.ConfirmCertificate.subject":  Version2,
	"bobbin.record.ConfirmCertificate.epoch":    Version2,
	"bobbin.record.ConfirmCertificate.key_id":   Version2,
	"bobbin.record.Header.restored_unix_ms":     Version2,
	"bobbin.record.Principal.suspended":         Version2,
	"bobbin.record.Principal.confirmed_key_ids": Version2,
	"bobbin.record.TokenKey.upgraded_unix_ms":   Version2,
	"bobbin.v1.Event.KIND_NODE_CONFIRMED":       Version2,
	"bobbin.v1.Event.KIND_USER_CONFIRMED":       Version2,

	"bobbin.record.Command.enforce_time_limits":  Version2,
	"bobbin.record.EnforceTimeLimits.containers": Version2,
	"bobbin.record.Container.deadline_ms":        Version2,
	"bobbin.record.Container.notice_ms":          Version2,
	"bobbin.v1.Ask.time_limit_ms":                Version2,
	"bobbin.v1.Queue.default_time_limit_ms":      Version2,
	"bobbin.v1.Queue.max_time_limit_ms":          Version2,
	"bobbin.v1.Notice.time_limit":                Version2,
	"bobbin.v1.Counters.expired":                 Version2,
	"bobbin.v1.OUTCOME_TIME_LIMIT":               Version2,
	"bobbin.v1.Event.KIND_CONTAINER_EXPIRED":     Version2,

	// Dependencies between apps.
	"bobbin.v1.App.after":                           Version2,
	"bobbin.v1.App.after_any":                       Version2,
	"bobbin.v1.AppOutcome.app":                      Version2,
	"bobbin.v1.AppOutcome.state":                    Version2,
	"bobbin.record.Command.resolve_dependency":      Version2,
	"bobbin.record.Item.dependency_edge":            Version2,
	"bobbin.record.Item.done_dependency":            Version2,
	"bobbin.record.App.released_ms":                 Version2,
	"bobbin.record.App.cancel_cause":                Version2,
	"bobbin.record.DependencyEdge.dependency":       Version2,
	"bobbin.record.DependencyEdge.dependent":        Version2,
	"bobbin.record.DependencyEdge.requires_success": Version2,
	"bobbin.record.DoneDependency.outcome":          Version2,
	"bobbin.record.DoneDependency.cancel_cause":     Version2,

	"bobbin.v1.Master.overhead":       Version2,
	"bobbin.v1.NodeStatus.network":    Version2,
	"bobbin.v1.NodeNetwork.address":   Version2,
	"bobbin.v1.NodeNetwork.interface": Version2,

	"bobbin.v1.Task.fenced":                         Version2,
	"bobbin.record.Header.earlier_leases":           Version2,
	"bobbin.record.EarlierLeases.lowered_until_ms":  Version2,
	"bobbin.record.EarlierLeases.restored_until_ms": Version2,
	"bobbin.record.EarlierLeases.last_restored_app": Version2,

	"bobbin.v1.Task.working_directory": Version2,
	"bobbin.v1.Task.interactive":       Version2,
	"bobbin.v1.Task.terminal":          Version2,
	"bobbin.v1.WindowSize.rows":        Version2,
	"bobbin.v1.WindowSize.columns":     Version2,

	// usage.proto.
	"bobbin.record.Item.user_history":                    Version2,
	"bobbin.record.Header.usage_ledger":                  Version2,
	"bobbin.record.Queue.recent_usage":                   Version2,
	"bobbin.record.RecentUsage.share_ms":                 Version2,
	"bobbin.record.RecentUsage.updated_ms":               Version2,
	"bobbin.record.UserHistory.user":                     Version2,
	"bobbin.record.UserHistory.queue_path":               Version2,
	"bobbin.record.UserHistory.recent":                   Version2,
	"bobbin.record.UserHistory.samples":                  Version2,
	"bobbin.record.UsageSample.time_ms":                  Version2,
	"bobbin.record.UsageSample.used":                     Version2,
	"bobbin.record.UsageSample.totals":                   Version2,
	"bobbin.record.ResourceTime.name":                    Version2,
	"bobbin.record.ResourceTime.high":                    Version2,
	"bobbin.record.ResourceTime.low":                     Version2,
	"bobbin.record.UsageLedger.recording":                Version2,
	"bobbin.record.UsageLedger.clock_offset_ms":          Version2,
	"bobbin.record.UsageLedger.horizons_ms":              Version2,
	"bobbin.record.UsageLedger.samples_until_compaction": Version2,

	"bobbin.record.Command.promise_start":        Version2,
	"bobbin.record.PromiseStart.ask":             Version2,
	"bobbin.record.PromiseStart.latest_start_ms": Version2,
	"bobbin.record.Command.hold_quota":           Version2,
	"bobbin.record.HoldQuota.ask":                Version2,
	"bobbin.record.HoldQuota.queue":              Version2,
	"bobbin.record.HoldQuota.since_ms":           Version2,
	"bobbin.record.Queue.last_untimed_app":       Version2,
	"bobbin.record.Node.progress_ms":             Version2,
	"bobbin.record.App.longest_time_limit_ms":    Version2,
	"bobbin.record.Ask.latest_start_ms":          Version2,
	"bobbin.record.Ask.quota_hold":               Version2,
	"bobbin.record.Ask.has_lost_member":          Version2,
	"bobbin.record.QuotaHold.queue":              Version2,
	"bobbin.record.QuotaHold.since_ms":           Version2,
	"bobbin.record.QuotaHold.progress_ms":        Version2,

	// Task records.
	"bobbin.record.Submit.task_array":            Version2,
	"bobbin.record.Item.task_records":            Version2,
	"bobbin.record.Item.task_block":              Version2,
	"bobbin.record.TaskRecords.array":            Version2,
	"bobbin.record.TaskRecords.retained_app":     Version2,
	"bobbin.record.TaskRecords.compacted_blocks": Version2,
	"bobbin.record.TaskBlock.number":             Version2,
	"bobbin.record.TaskBlock.rows":               Version2,
	"bobbin.record.TaskBlock.compacted":          Version2,
	"bobbin.v1.TaskArray.index_bounds":           Version2,
	"bobbin.v1.TaskArray.inputs":                 Version2,
	"bobbin.v1.TaskArray.inputs_file":            Version2,
	"bobbin.v1.TaskArray.input_chunks":           Version2,
	"bobbin.v1.TaskArray.definition":             Version2,
	"bobbin.v1.InputChunk.first_index":           Version2,
	"bobbin.v1.InputChunk.offset":                Version2,
	"bobbin.v1.TaskUsage.cpu_ms":                 Version2,
	"bobbin.v1.TaskUsage.peak_memory_bytes":      Version2,
	"bobbin.v1.Exit.usage":                       Version2,
	"bobbin.v1.Update.failed_tasks":              Version2,

	// trust.proto.
	"bobbin.record.Command.record_certificate":    Version2,
	"bobbin.record.Command.register_server_keys":  Version2,
	"bobbin.record.Command.set_authorities":       Version2,
	"bobbin.record.Header.trust":                  Version2,
	"bobbin.record.Item.subject":                  Version2,
	"bobbin.record.Trust.authorities":             Version2,
	"bobbin.record.Trust.servers":                 Version2,
	"bobbin.record.Trust.revoked_keys":            Version2,
	"bobbin.record.Trust.enforced":                Version2,
	"bobbin.record.Trust.retired_secrets":         Version2,
	"bobbin.record.Authority.certificate":         Version2,
	"bobbin.record.Authority.key":                 Version2,
	"bobbin.record.Authority.retired":             Version2,
	"bobbin.record.ServerKeys.server":             Version2,
	"bobbin.record.ServerKeys.key":                Version2,
	"bobbin.record.ServerKeys.issuer_key":         Version2,
	"bobbin.record.RetiredSecret.secret":          Version2,
	"bobbin.record.RetiredSecret.last_app":        Version2,
	"bobbin.record.Subject.name":                  Version2,
	"bobbin.record.Subject.certificates":          Version2,
	"bobbin.record.Subject.predates_records":      Version2,
	"bobbin.record.IssuedCertificate.fingerprint": Version2,
	"bobbin.record.IssuedCertificate.authority":   Version2,
	"bobbin.record.RecordCertificate.subject":     Version2,
	"bobbin.record.RecordCertificate.certificate": Version2,
	"bobbin.record.RegisterServerKeys.servers":    Version2,
	"bobbin.record.RegisterServerKeys.complete":   Version2,
	"bobbin.record.SetAuthorities.authorities":    Version2,
	"bobbin.v1.Event.KIND_CLUSTER_ROTATION":       Version2,
}

// A VersionError reports a request that needs a later cluster version than the current one.
type VersionError struct {
	Feature           string
	Required, Current Version
}

func (e *VersionError) Error() string {
	return fmt.Sprintf("%s requires cluster version %d, but the cluster is at version %d", e.Feature, e.Required, e.Current)
}

// RequireVersion returns a CommandError that wraps a VersionError if the cluster version is below
// required. feature names what the caller tried to use.
func (s *State) RequireVersion(required Version, feature string) error {
	if s.ClusterVersion >= required {
		return nil
	}
	return &CommandError{FailedPrecondition, &VersionError{feature, required, s.ClusterVersion}}
}

// checkCommandVersion rejects a command that a server at the cluster version could not apply.
func (s *State) checkCommandVersion(command *record.Command) error {
	// The reflective walk is slow, but is needed only during a rolling upgrade.
	if s.ClusterVersion == MaxSupportedVersion || command.GetRaiseClusterVersion() != nil {
		return nil
	}
	name := findNewestName(command.ProtoReflect())
	return s.RequireVersion(minVersions[name], string(name.Name()))
}

// findNewestName returns the field or enum value, among those set in message at any depth, that has
// the highest entry in minVersions. It returns "" if none has an entry.
func findNewestName(message protoreflect.Message) (newest protoreflect.FullName) {
	consider := func(name protoreflect.FullName) {
		// Range's order is unspecified, so the name breaks ties.
		if version := minVersions[name]; version > minVersions[newest] || version == minVersions[newest] && name < newest {
			newest = name
		}
	}
	considerValue := func(field protoreflect.FieldDescriptor, value protoreflect.Value) {
		if field.Message() != nil {
			consider(findNewestName(value.Message()))
		} else if field.Enum() != nil {
			if enumValue := field.Enum().Values().ByNumber(value.Enum()); enumValue != nil {
				consider(enumValue.FullName())
			}
		}
	}
	for field, value := range message.Range {
		consider(field.FullName())
		switch {
		case field.IsMap():
			for _, element := range value.Map().Range {
				considerValue(field.MapValue(), element)
			}
		case field.IsList():
			for i := range value.List().Len() {
				considerValue(field, value.List().Get(i))
			}
		default:
			considerValue(field, value)
		}
	}
	return newest
}

func (s *State) applyRaiseClusterVersion(command *record.RaiseClusterVersion) error {
	switch version := command.GetVersion(); {
	case version > MaxSupportedVersion:
		return rejectf(InvalidArgument, "cluster version %d exceeds %d, the newest that this build supports", version, MaxSupportedVersion)
	case version <= s.ClusterVersion:
		return errNoChange
	}
	if s.ClusterVersion == Version1 {
		s.recordTokenUpgradeTime()
	}
	s.addVersion1Subjects()
	s.setClusterVersion(command.Version)
	return nil
}
