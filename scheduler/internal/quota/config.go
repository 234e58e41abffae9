// Package quota resolves a queue's configuration into the values that apply to it:
// settings are inherited from its ancestors, and percentages become amounts.
//
// The results depend only on the queue tree and the cluster's capacity, never on
// usage, and must be resolved again when either changes.
package quota

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A Config is the effective configuration of one queue.
type Config struct {
	// EffectiveMax is the cluster's capacity, capped by the max of the queue and of
	// each of its ancestors.
	EffectiveMax resource.Vector
	Guaranteed   resource.Vector
	hasGuarantee bool   // a guarantee is configured, even if it resolves to zero
	Max          Limits // the queue's own max
	Weight       int64  // spec.WeightUnit is a weight of 1

	// The remaining settings are inherited by queues that do not set them.
	PreemptAfterMs *int64 // nil if the queue's apps do not preempt
	IsProtected    bool   // the queue or an ancestor has preemptable: false
	HasMaxApps     bool   // the queue or an ancestor has a max_apps
	IsFIFO         bool
	userShareSpec  *int64      // in millionths
	UserShare      Limits      // the usage beyond which a user goes after the others; nil if not set
	userMaxSpec    *spec.Quota // inherited unresolved, because a percentage applies to each queue's EffectiveMax
	UserMax        Limits
	MaxMasterShare int64 // in millionths
}

// ResolveRoot returns the configuration of the root queue in a cluster of the given capacity.
func ResolveRoot(capacity resource.Vector) Config {
	return Config{EffectiveMax: capacity, MaxMasterShare: spec.Million / 2}
}

// HasUserShare reports whether a user_share is configured. Unlike UserShare, the result
// does not depend on the cluster's capacity.
func (c *Config) HasUserShare() bool { return c.userShareSpec != nil }

// Resolve returns the configuration of queue, resolving each of its ancestors on the way.
func Resolve(state *fsm.State, queue *fsm.Queue) Config {
	if queue.ID == fsm.RootID {
		return ResolveRoot(state.Capacity)
	}
	return ResolveChild(Resolve(state, state.Queue(queue.Parent)), queue)
}

// ResolveChild returns the configuration of child, given that of its parent.
func ResolveChild(parent Config, child *fsm.Queue) Config {
	config, settings := parent, child.Spec
	config.Max = resolveLimits(settings.Max, parent.EffectiveMax)
	config.EffectiveMax = config.Max.Clamp(parent.EffectiveMax)

	// A relative guarantee is a fraction of the parent's guarantee, if there is one.
	guaranteeBase := parent.EffectiveMax
	if parent.hasGuarantee {
		guaranteeBase = parent.Guaranteed
	}
	config.Guaranteed, config.hasGuarantee = resource.Vector{}, settings.Guaranteed != nil && !child.Draining
	if config.hasGuarantee {
		config.Guaranteed = config.Max.Clamp(settings.Guaranteed.Resolve(guaranteeBase))
	}

	config.Weight = spec.WeightUnit
	if settings.Weight != nil {
		config.Weight = *settings.Weight
	}
	config.IsProtected = parent.IsProtected || settings.Protected
	config.HasMaxApps = parent.HasMaxApps || settings.MaxApps != nil
	if settings.PreemptAfterMs != nil {
		config.PreemptAfterMs = settings.PreemptAfterMs
	}
	if settings.Order != nil {
		config.IsFIFO = *settings.Order == spec.Queue_ORDER_FIFO
	}
	if settings.UserShare != nil {
		config.userShareSpec = settings.UserShare
	}
	if config.userShareSpec != nil {
		config.UserShare = LimitToFraction(config.EffectiveMax, *config.userShareSpec)
	}
	if settings.UserMax != nil {
		config.userMaxSpec = settings.UserMax
	}
	config.UserMax = resolveLimits(config.userMaxSpec, config.EffectiveMax)
	if settings.MaxMasterShare != nil {
		config.MaxMasterShare = *settings.MaxMasterShare
	}
	return config
}
