package queueimport

import (
	"fmt"
	"iter"
	"regexp"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A queue is a YARN queue together with the Bobbin queue that it is converted to.
type queue struct {
	*spec.Queue
	yarnName, yarnPath string
	source             *setting // where the queue is declared
	parent             *queue
	children           []*queue
	childrenByName     map[string]*queue

	guaranteeSetting    *setting
	submitACL, adminACL *setting
	// closed is true if the queue and its descendants accept no apps.
	closed bool
	// autoCreate is the setting that lets YARN create child queues dynamically, or nil. If such a
	// queue has no declared children, it becomes one leaf that replaces the dynamic queues.
	autoCreate *setting
}

func (q *queue) isLeaf() bool { return len(q.children) == 0 }

// bobbinPath returns the queue's path in Bobbin, without the "root." prefix.
func (q *queue) bobbinPath() string {
	if q.parent == nil {
		return ""
	}
	return joinPath(q.parent.bobbinPath(), q.Name)
}

func joinPath(parent, name string) string { return strings.Trim(parent+"."+name, ".") }

// subtree yields q and its descendants in preorder.
func (q *queue) subtree() iter.Seq[*queue] {
	return func(yield func(*queue) bool) { q.visitSubtree(yield) }
}

func (q *queue) visitSubtree(yield func(*queue) bool) bool {
	if !yield(q) {
		return false
	}
	for _, child := range q.children {
		if !child.visitSubtree(yield) {
			return false
		}
	}
	return true
}

// getOrAddChild returns the child of parent with name, and adds it if it does not exist.
func (im *importer) getOrAddChild(parent *queue, name string, source *setting) *queue {
	if q := parent.childrenByName[name]; q != nil {
		return q
	}
	q := &queue{Queue: &spec.Queue{}, yarnName: name, yarnPath: parent.yarnPath + "." + name, source: source, parent: parent}
	switch im.queueCount++; {
	case im.queueCount > spec.MaxQueues:
		im.recordError(source, "there are more than %d queues", spec.MaxQueues)
	case strings.Count(q.yarnPath, ".") > spec.MaxQueueDepth:
		im.recordError(source, "queues are nested more than %d deep", spec.MaxQueueDepth)
	case len(name) > spec.MaxTextBytes:
		im.recordError(source, "a queue's name is longer than %d bytes", spec.MaxTextBytes)
	}
	if parent.childrenByName == nil {
		parent.childrenByName = map[string]*queue{}
	}
	parent.childrenByName[name], parent.children = q, append(parent.children, q)
	return q
}

// finalizeTree adjusts the names, guarantees and limits of the descendants of parent so that they
// are valid in Bobbin, and links their spec.Queue values into a tree.
func (im *importer) finalizeTree(parent *queue) {
	im.assignChildNames(parent)
	im.clampChildGuarantees(parent)
	for _, q := range parent.children {
		if parent == im.root {
			im.inheritRootLimits(q)
		}
		parent.Queues = append(parent.Queues, q.Queue)
		im.finalizeTree(q)
	}
}

var invalidNameCharPattern = regexp.MustCompile(`^-|[^A-Za-z0-9_-]`)

// assignChildNames sets the Bobbin name of each child of parent. In an invalid name it replaces the
// invalid characters with underscores, and adds a numeric suffix if the result is not unique.
func (im *importer) assignChildNames(parent *queue) {
	const maxNameBytes, maxSuffixBytes = 64, len("_10000")
	isValidName := func(name string) bool {
		return len(name) <= maxNameBytes && !invalidNameCharPattern.MatchString(name) && (parent != im.root || name != spec.Root)
	}
	useCounts := map[string]int{}
	for _, q := range parent.children {
		if q.Name = q.yarnName; isValidName(q.yarnName) {
			continue
		}
		stem := invalidNameCharPattern.ReplaceAllString(q.yarnName, "_")
		stem = stem[:min(len(stem), maxNameBytes-maxSuffixBytes)]
		for q.Name = stem; parent.childrenByName[q.Name] != nil || useCounts[q.Name] > 0 || !isValidName(q.Name); {
			useCounts[stem] = max(useCounts[stem], 1) + 1
			q.Name = fmt.Sprint(stem, "_", useCounts[stem])
		}
		useCounts[q.Name] = max(useCounts[q.Name], 1)
		im.addNote(Changed, q.source, "Bobbin does not allow the name %q, so the queue is renamed to %s.", q.yarnName, q.bobbinPath())
	}
}

// inheritRootLimits applies root's limits to the top-level queue q, because Bobbin's root queue
// cannot have limits.
func (im *importer) inheritRootLimits(q *queue) {
	q.Protected = q.Protected || im.root.Protected
	if maxApps := im.root.MaxApps; maxApps != nil && (q.MaxApps == nil || *q.MaxApps > *maxApps) {
		q.MaxApps = maxApps
	}
}
