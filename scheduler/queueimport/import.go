// Package queueimport converts YARN's capacity-scheduler.xml or fair-scheduler.xml to a Bobbin
// queue configuration, with a note for each setting that does not convert exactly. It never widens
// access. docs/queue-import.md lists the conversion rules.
package queueimport

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A Result is the outcome of a successful import.
type Result struct {
	Scheduler string       // "capacity" or "fair"
	Config    *spec.Config // has passed Config.Check
	Notes     []Note       // sorted by kind, file and line
}

// Load imports the file at path, and the local files that it includes. If a required setting is
// invalid, the error has the form "file:line: setting: cause".
func Load(path string) (*Result, error) {
	im := &importer{file: path, config: spec.DefaultConfig(), seenNotes: map[Note]bool{}, remainingBytes: maxInputBytes}
	im.root = &queue{Queue: &spec.Queue{}, yarnName: spec.Root, yarnPath: spec.Root, source: im.newDefaultSetting(spec.Root)}
	document := im.readXML(im.newDefaultSetting(""), path, 0)
	if im.err != nil {
		return nil, im.err
	}
	result := &Result{Config: im.config}
	var policy []placementRule
	switch document.name {
	case "configuration":
		result.Scheduler, policy = "capacity", im.readCapacityScheduler(document)
	case "allocations":
		result.Scheduler, policy = "fair", im.readFairScheduler(document)
	default:
		im.recordError(document.toSetting("<"+document.name+">"), "unexpected root element; "+
			"a capacity-scheduler.xml starts with <configuration>, and a fair-scheduler.xml with <allocations>")
	}
	if im.err != nil {
		return nil, im.err
	}
	im.finalizeTree(im.root)
	im.convertACLs(im.convertPlacementPolicy(policy))
	if im.err != nil {
		return nil, im.err
	}
	im.config.Queues = im.root.Queues
	if err := im.config.Check(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	slices.SortStableFunc(im.notes, func(a, b Note) int {
		return cmp.Or(slices.Index(kindOrder, a.Kind)-slices.Index(kindOrder, b.Kind), cmp.Compare(a.File, b.File), a.Line-b.Line)
	})
	result.Notes = im.notes
	return result, nil
}

// An importer accumulates the Result. Its methods return no errors: the first error is kept in err,
// and a method that fails returns a zero value.
type importer struct {
	file                     string
	remainingBytes           int // the part of maxInputBytes that is still available
	config                   *spec.Config
	root                     *queue
	queueCount, elementCount int // checked against spec.MaxQueues and maxElements
	notes                    []Note
	seenNotes                map[Note]bool
	err                      error
}

// A setting is a property or element of the input, with its source location. A nil *setting means
// that it is unset.
type setting struct {
	file        string
	line        int
	name, value string
}

// newDefaultSetting returns a setting with no line number, for a note about a default value.
func (im *importer) newDefaultSetting(name string) *setting {
	return &setting{file: im.file, name: name}
}
