package queueimport

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// toMillionths clamps ratio to [0, 1] and converts it to millionths. It rounds down, except for a
// small tolerance for floating-point error.
func toMillionths(ratio float64) *int64 { return new(int64(min(max(ratio, 0), 1)*spec.Million + 1e-4)) }

func toRelativeQuota(ratio float64) *spec.Quota { return &spec.Quota{Fraction: toMillionths(ratio)} }

// toRatio is the inverse of toRelativeQuota. It returns 1 if q is not relative.
func toRatio(q *spec.Quota) float64 {
	if !q.IsRelative() {
		return 1
	}
	return float64(q.GetFraction()) / spec.Million
}

// toRatioOrNaN is like toRatio, but returns NaN if q has absolute amounts.
func toRatioOrNaN(q *spec.Quota) float64 {
	if len(q.GetAmounts()) > 0 {
		return math.NaN()
	}
	return toRatio(q)
}

// getAmountOrMax returns the amount of the named resource in q, or spec.MaxTotal if q has none.
func getAmountOrMax(q *spec.Quota, name string) int64 {
	if amount, named := q.GetAmounts()[name]; named {
		return amount
	}
	return spec.MaxTotal
}

// minQuota returns the lower of two maximums, and may modify a. If one is relative and the other
// absolute, it returns a.
func minQuota(a, b *spec.Quota) *spec.Quota {
	switch {
	case a == nil || a.IsRelative() && toRatio(b) < toRatio(a):
		return b.CloneVT()
	case !a.IsRelative():
		for _, name := range slices.Sorted(maps.Keys(b.GetAmounts())) {
			a.Amounts[name] = min(getAmountOrMax(a, name), b.Amounts[name])
		}
	}
	return a
}

// scaleAmounts returns a quota of amounts multiplied by factor, rounded down.
func scaleAmounts(amounts map[string]int64, factor float64) *spec.Quota {
	result := map[string]int64{}
	for name, amount := range amounts {
		result[name] = int64(min(float64(amount)*factor, spec.MaxTotal))
	}
	return &spec.Quota{Amounts: result}
}

var (
	// resourceTermPattern matches "memory-mb=4096" or "vcores=50%" (groups 1 to 3), and "4096 mb",
	// "50% cpu" or "50%" (groups 4 to 6).
	resourceTermPattern = regexp.MustCompile(`([A-Za-z][\w./-]*)\s*=\s*(\d+\.?\d*)\s*(%|[A-Za-z]*)|(\d+\.?\d*)\s*(%?)\s*([A-Za-z]*)`)

	resourceNames = map[string]string{
		"memory": resource.Memory, "memory-mb": resource.Memory, "mb": resource.Memory,
		"vcores": resource.CPU, "vcore": resource.CPU, "cpu": resource.CPU,
		"yarn.io/gpu": "gpu", "yarn.io/fpga": "fpga",
	}
	// In resource values, unlike elsewhere in YARN, G is decimal and Gi is binary.
	unitMultipliers = map[string]float64{
		"k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15,
		"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40, "Pi": 1 << 50,
	}
	// defaultMultipliers convert a value with no unit: memory is in MiB, and CPU in cores.
	defaultMultipliers = map[string]float64{resource.Memory: mebibyte, resource.CPU: 1000}
)

const mebibyte = 1 << 20

const resourceSyntaxHint = `like "4096 mb, 2 vcores", "memory-mb=4096, vcores=2", "[memory=4096,vcores=2]" or "50%"`

// readQuota parses a resource value in any syntax that either scheduler accepts. It returns nil if
// s is unset or names no resource.
func (im *importer) readQuota(s *setting) *spec.Quota {
	text := im.readString(s)
	if s == nil {
		return nil
	}
	const maxTextBytes = 4 << 10
	if len(text) > maxTextBytes || strings.Trim(resourceTermPattern.ReplaceAllString(text, ""), "[], \t\n") != "" {
		im.rejectValue(s, resourceSyntaxHint)
		return nil
	}
	amounts, minPercent, percentsDiffer := map[string]int64{}, math.Inf(1), false
	for _, match := range resourceTermPattern.FindAllStringSubmatch(text, -1) {
		yarnName, unit := strings.ToLower(match[1]+match[6]), match[3]+match[5]
		n, _ := parseNumber(match[2] + match[4])
		name := cmp.Or(resourceNames[yarnName], yarnName)
		multiplier := cmp.Or(defaultMultipliers[name], 1)
		switch {
		case unit == "%":
			percentsDiffer = percentsDiffer || !math.IsInf(minPercent, 1) && minPercent != n
			minPercent = min(minPercent, n)
		case unit == "w":
			im.addNote(Dropped, s, "Per-resource weights are not supported; a queue has a single weight.")
		case match[1] == "" && yarnName == "disks":
			im.addNote(Dropped, s, "Disks are not a resource in Bobbin; the other resources are converted.")
		case match[1] == "" && resourceNames[yarnName] == "", unit != "" && (unitMultipliers[unit] == 0 || name == resource.CPU):
			im.rejectValue(s, resourceSyntaxHint)
		case spec.CheckResourceName(name) != nil:
			im.recordError(s, "%v", spec.CheckResourceName(name))
		default:
			amounts[name] = int64(min(n*cmp.Or(unitMultipliers[unit], multiplier), spec.MaxTotal))
		}
	}
	switch relative := !math.IsInf(minPercent, 1); {
	case relative && len(amounts) > 0:
		im.addNote(Changed, s, "A quota cannot mix percentages and absolute amounts, so only the amounts are kept.")
	case relative:
		if percentsDiffer {
			im.addNote(Changed, s, "A quota has one percentage for all resources, so the smallest percentage is used.")
		}
		return toRelativeQuota(minPercent / 100)
	case len(amounts) == 0:
		return nil
	}
	return &spec.Quota{Amounts: amounts}
}
