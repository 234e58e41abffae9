// Package admission checks requests against the queue configuration: which queue an
// app goes to, who may submit to a queue or administer it, whether an app may move,
// and how much more it could be granted.
//
// Its functions only read the state and need none of the scheduler's indexes, so they
// are cheap enough to call for each request. Starting queued apps under max_apps is a
// scheduling decision, which package scheduler makes.
package admission

import (
	"cmp"
	"fmt"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A User is the identity that placement rules and access lists are matched against.
type User struct {
	Name   string
	Groups []string
	Admin  bool // administers the whole cluster
}

// ResolveQueue returns the leaf queue for an app that user submits to queuePath. If
// queuePath is empty, it returns the first queue that a placement rule selects and user
// may submit to, or else the default queue.
func ResolveQueue(state *fsm.State, user User, queuePath string) (*fsm.Queue, error) {
	if queuePath == "" {
		for _, rule := range state.Config.Rules {
			for _, rulePath := range rule.CandidatePaths(user.Name, user.Groups) {
				if leaf, err := ResolveQueue(state, user, rulePath); err == nil {
					return leaf, nil
				}
			}
		}
	}
	leaf, err := state.FindLeaf(cmp.Or(queuePath, spec.DefaultQueue))
	switch {
	case err != nil && queuePath == "":
		return nil, &fsm.CommandError{Kind: fsm.NotFound, Err: fmt.Errorf(
			"no queue was specified, no placement rule matches user %s, and there is no default queue; specify one from `bobbin queue list`", user.Name)}
	case err != nil:
		return nil, err
	case !user.canSubmit(state, leaf):
		return nil, &fsm.CommandError{Kind: fsm.PermissionDenied, Err: fmt.Errorf("%s may not submit to %s", user.Name, leaf.Path)}
	}
	return leaf, nil
}

// canSubmit applies the nearest submit access list at or above leaf. A leaf's
// administrators can always submit, and anyone can if there is no list.
func (u User) canSubmit(state *fsm.State, leaf *fsm.Queue) bool {
	for q := range state.QueueAndAncestors(leaf.ID) {
		if q.Spec.Submit != nil {
			return q.Spec.Submit.Allows(u.Name, u.Groups) || u.Administers(state, leaf.ID)
		}
	}
	return true
}

// Administers reports whether u may kill and move the apps in leaf: u is a cluster
// administrator, or is in the admin access list of leaf or of an ancestor.
func (u User) Administers(state *fsm.State, leaf fsm.QueueID) bool {
	for q := range state.QueueAndAncestors(leaf) {
		if q.Spec.Admin.Allows(u.Name, u.Groups) {
			return true
		}
	}
	return u.Admin
}
