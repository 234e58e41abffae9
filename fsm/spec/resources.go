package spec

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// Vector converts r to a resource.Vector, for arithmetic.
func (r *Resources) Vector() resource.Vector {
	v := resource.Vector{CPU: r.GetCpu(), Memory: r.GetMemory()}
	for name, value := range r.GetNamed() {
		v = v.With(name, value)
	}
	return v
}

// NewResources is the inverse of Vector.
func NewResources(v resource.Vector) *Resources {
	r := &Resources{Cpu: v.CPU, Memory: v.Memory}
	v.CPU, v.Memory = 0, 0
	if !v.IsZero() {
		r.Named = maps.Collect(v.All())
	}
	return r
}

// Check validates the resources of a node or container.
func (r *Resources) Check() error {
	if err := checkNoUnknownFields(r); err != nil {
		return err
	}
	if len(r.GetNamed()) > MaxNamedResources {
		return newLimitError("named resources", len(r.Named), MaxNamedResources)
	}
	for _, name := range slices.Sorted(maps.Keys(r.GetNamed())) {
		if name == resource.CPU || name == resource.Memory {
			return fmt.Errorf("%s has its own field, and cannot be a named resource", name)
		}
		if err := CheckResourceName(name); err != nil {
			return err
		}
	}
	for name, value := range r.Vector().All() {
		if err := checkAmount(name, value, MaxAmount); err != nil {
			return err
		}
	}
	return nil
}

func checkAmount(name string, value, limit int64) error {
	if value < 0 {
		return fmt.Errorf("%s is negative: %s", name, resource.Format(name, value))
	}
	if value > limit {
		return fmt.Errorf("%s is too large: %s, and the limit is %s",
			name, resource.Format(name, value), resource.Format(name, limit))
	}
	return nil
}

var resourceNamePattern = regexp.MustCompile(`^[a-z][a-z0-9._/-]{0,62}$`)

// CheckResourceName validates a resource name. It rejects common aliases of cpu and memory, because
// a limit on such a name would silently have no effect.
func CheckResourceName(name string) error {
	switch name {
	case "cpus", "core", "cores", "vcore", "vcores":
		return fmt.Errorf("unknown resource %q; use cpu", name)
	case "mem", "ram", "memory-mb", "memory_mb":
		return fmt.Errorf("unknown resource %q; use memory", name)
	}
	if !resourceNamePattern.MatchString(name) {
		return fmt.Errorf("resource name %.80q must be a lowercase letter followed by up to 62 of a-z 0-9 . _ / -", name)
	}
	return nil
}
