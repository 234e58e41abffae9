package output

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Resources is a resource vector in a command's result.
type Resources resource.Vector

// ToResources converts the API's representation, which may be nil.
func ToResources(resources *spec.Resources) Resources { return Resources(resources.Vector()) }

// String returns "" if every amount is zero.
func (r Resources) String() string {
	if resource.Vector(r).IsZero() {
		return ""
	}
	return resource.Vector(r).String()
}

// MarshalJSON encodes r like ResourceLimits, but always includes cpu and memory.
func (r Resources) MarshalJSON() ([]byte, error) {
	amounts := ResourceLimits{resource.CPU: 0, resource.Memory: 0}
	maps.Insert(amounts, resource.Vector(r).All())
	return amounts.MarshalJSON()
}

// ResourceLimits maps resource names to maximum amounts. Unlike in Resources, an absent resource
// differs from zero: it is unlimited.
type ResourceLimits map[string]int64

func (l ResourceLimits) String() string {
	names := slices.Sorted(maps.Keys(l))
	return strings.Join(MapSlice(names, func(name string) string { return resource.Describe(name, l[name]) }), ", ")
}

// MarshalJSON encodes l as an object, with cpu in cores and memory in bytes.
func (l ResourceLimits) MarshalJSON() ([]byte, error) {
	numbers := map[string]json.Number{}
	for name, value := range l {
		numbers[name] = json.Number(fmt.Sprint(value))
		if name == resource.CPU {
			numbers[name] = json.Number(resource.Format(name, value))
		}
	}
	return json.Marshal(numbers)
}
