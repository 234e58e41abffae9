package job

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// SequentialTag is the tag of an app that runs one task at a time. `bobbin app logs` concatenates the
// output of such an app's tasks, instead of keeping them on separate lines.
const SequentialTag = "sequential"

// IsSequential reports whether j runs one task at a time.
func (j *Job) IsSequential() bool { return j.Parallel == 1 || j.getIndexes().count() == 1 }

// buildApp returns a copy of j.App that has SequentialTag exactly if j is sequential.
func (j *Job) buildApp() *spec.App {
	app := j.App.CloneVT()
	app.Tags = slices.DeleteFunc(app.Tags, func(tag string) bool { return tag == SequentialTag })
	if j.IsSequential() && len(app.Tags) < spec.MaxTags {
		app.Tags = append(app.Tags, SequentialTag)
	}
	return app
}
