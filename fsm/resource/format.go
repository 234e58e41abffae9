package resource

import (
	"fmt"
	"strconv"
	"strings"
)

// String formats v for display: "2 cpu, 4 GiB, 1 gpu". The state machine stores this text in event
// details, so rewording it changes the replicated state.
func (v Vector) String() string {
	var parts []string
	for name, value := range v.All() {
		parts = append(parts, Describe(name, value))
	}
	if parts == nil {
		return "nothing"
	}
	return strings.Join(parts, ", ")
}

// Describe formats an amount so that it identifies the resource: "0.5 cpu", "64 GiB", "2 gpu".
func Describe(name string, value int64) string {
	if name == Memory {
		return Format(name, value)
	}
	return Format(name, value) + " " + name
}

// Format formats an amount without the resource's name: "0.5", "64 GiB". Memory is rounded to two
// decimal places.
func Format(name string, value int64) string {
	switch {
	case value < 0:
		return "-" + Format(name, -max(value, -Unlimited))
	case name == CPU:
		return FormatDecimal(value, 1000)
	case name == Memory:
		units := []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}
		power := 0
		for value>>(10*(power+1)) > 0 {
			power++
		}
		hundredths := (MulDiv(value, 200, 1<<(10*power)) + 1) / 2
		return FormatDecimal(hundredths, 100) + " " + units[power]
	}
	return strconv.FormatInt(value, 10)
}

// FormatDecimal formats value/unit without trailing zeros. unit must be a power of ten.
func FormatDecimal(value, unit int64) string {
	fraction := strconv.FormatInt(unit+value%unit, 10)[1:]
	return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%d.%s", value/unit, fraction), "0"), ".")
}
