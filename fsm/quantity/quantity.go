// Package quantity parses and formats resource amounts as users write them. It is separate from the
// replicated packages because it uses floating point; its results are integers.
package quantity

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/docker/go-units"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Parse parses an amount of the named resource. The cpu resource is in cores ("2", "0.5") or
// thousandths ("500m"). Memory requires a unit, and "4g", "4GB", "4Gi" and "4 GiB" are all powers
// of 1024, as in Java and YARN. Any other resource is a whole number.
func Parse(name, text string) (int64, error) {
	if err := spec.CheckResourceName(name); err != nil {
		return 0, err
	}
	text = strings.Join(strings.Fields(text), " ")
	parse := parseCount
	switch name {
	case resource.CPU:
		parse = parseCPU
	case resource.Memory:
		parse = parseMemory
	}
	value, err := parse(text)
	switch {
	case strings.HasPrefix(text, "-"):
		err = errors.New("is negative")
	case err == nil && !(value >= 0 && value <= spec.MaxTotal):
		err = fmt.Errorf("is too large; the limit is %s", resource.Format(name, spec.MaxTotal))
	}
	if err != nil {
		return 0, fmt.Errorf("%s %.80q %w", name, text, err)
	}
	return int64(value), nil
}

// Format is the inverse of Parse. Unlike resource.Format it never rounds.
func Format(name string, value int64) string {
	if name != resource.Memory {
		return resource.Format(name, value)
	}
	units := []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"}
	for value != 0 && value%1024 == 0 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	return strconv.FormatInt(value, 10) + units[0]
}

// ParseVector parses a list such as "cpu=4,memory=8GiB,gpu=1". Resources that the list omits keep
// their amounts from base.
func ParseVector(base resource.Vector, text string) (resource.Vector, error) {
	seen := map[string]bool{}
	for pair := range strings.SplitSeq(text, ",") {
		name, amount, ok := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		if !ok {
			return base, fmt.Errorf("%q is not NAME=AMOUNT; write a list such as cpu=4,memory=8GiB", pair)
		}
		if seen[name] {
			return base, fmt.Errorf("%q is given twice", name)
		}
		seen[name] = true
		value, err := Parse(name, amount)
		if err != nil {
			return base, err
		}
		base = base.With(name, value)
	}
	return base, nil
}

func parseCPU(text string) (float64, error) {
	number, isMillicores := strings.CutSuffix(text, "m")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || math.IsNaN(value) {
		return 0, errors.New("is not a number of cores, such as 2, 0.5 or 500m")
	}
	if !isMillicores {
		value *= 1000
	}
	if value > 0 && value < 1 {
		return 0, errors.New("is less than the smallest amount, 0.001")
	}
	return math.Round(value), nil
}

// sizePattern rejects NaN and infinity, which units.RAMInBytes converts to an integer that differs
// between CPU architectures.
var sizePattern = regexp.MustCompile(`^([\d.]+) ?([A-Za-z]*)$`)

func parseMemory(text string) (float64, error) {
	match := sizePattern.FindStringSubmatch(text)
	if strings.HasSuffix(strings.ToLower(text), "i") {
		text += "B"
	}
	bytes, err := units.RAMInBytes(text)
	if match == nil || err != nil {
		return 0, errors.New("is not a size, such as 512MiB, 1.5GiB or 4g")
	}
	switch isZero := strings.Trim(match[1], "0.") == ""; {
	case !isZero && match[2] == "":
		return 0, fmt.Errorf("has no unit, so it could be bytes or megabytes; write %[1]sMiB, %[1]sGiB or %[1]sB", text)
	case !isZero && bytes == 0:
		return 0, errors.New("is less than one byte")
	}
	return float64(bytes), nil
}

func parseCount(text string) (float64, error) {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || value != math.Trunc(value) {
		return 0, errors.New("is not a whole number")
	}
	return value, nil
}
