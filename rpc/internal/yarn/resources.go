package yarn

import (
	"math"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
)

const (
	mebibyte        = 1 << 20
	milliCPUPerCore = 1000
	// yarnResourcePrefix starts the names of YARN's built-in resource types, such as yarn.io/gpu.
	yarnResourcePrefix = "yarn.io/"
)

// toContainerSize validates r and converts it to Bobbin's units. As in YARN, a container gets at
// least one core.
func toContainerSize(r *hadoop.Resource) (*spec.Resources, error) {
	if mb := r.GetMebibytes(); mb <= 0 || mb > spec.MaxAmount/mebibyte || r.Cores < 0 {
		return nil, invalidResourceRequest.Errorf("invalid container size: %d MB and %d cores", mb, r.GetCores())
	}
	size := &spec.Resources{Memory: r.Mebibytes * mebibyte, Cpu: int64(max(r.Cores, 1)) * milliCPUPerCore}
	for _, amount := range r.Amounts {
		if amount.Value == 0 || amount.Name == "memory-mb" || amount.Name == "vcores" {
			continue
		}
		if amount.Unit != "" {
			return nil, invalidResourceRequest.Errorf("resource %.80s has the unit %.20q, but custom resources must be unitless counts", amount.Name, amount.Unit)
		}
		if size.Named == nil {
			size.Named = map[string]int64{}
		}
		size.Named[strings.TrimPrefix(amount.Name, yarnResourcePrefix)] = amount.Value
	}
	if err := size.Check(); err != nil {
		return nil, invalidResourceRequest.Errorf("%v", err)
	}
	return size, nil
}

// toResource converts the memory and CPU of v. It omits named resources, because a client logs a
// warning for each resource type that it does not know.
func toResource(v resource.Vector) *hadoop.Resource {
	return &hadoop.Resource{Mebibytes: v.Memory / mebibyte, Cores: int32(min(v.CPU/milliCPUPerCore, math.MaxInt32))}
}

// toFullResource converts v, including its named resources. It is the inverse of toContainerSize.
func toFullResource(v resource.Vector) *hadoop.Resource {
	r := toResource(v)
	for name, value := range v.All() {
		if name == "gpu" || name == "fpga" {
			name = yarnResourcePrefix + name
		}
		if name != resource.CPU && name != resource.Memory {
			r.Amounts = append(r.Amounts, &hadoop.Resource_Amount{Name: name, Value: value})
		}
	}
	return r
}
