package yamlfile

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/bobbin-sched/bobbin/fsm/quantity"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Text returns a scalar without type conversion, so that 007 and no remain strings.
func (v Value) Text() string {
	switch {
	case v.node.Kind != yaml.ScalarNode:
		v.Failf("%s must be a single value; if it is text that starts with { or [, quote it", v.name)
	case v.IsEmpty():
		v.Failf("%s has no value; set a value, or remove the key", v.name)
	}
	return strings.TrimSpace(v.node.Value)
}

// Texts returns a list of scalars. A single scalar is treated as a list of one.
func (v Value) Texts() (texts []string) {
	if v.node.Kind == yaml.ScalarNode && !v.IsEmpty() {
		return []string{v.Text()}
	}
	for _, item := range v.List() {
		texts = append(texts, item.Text())
	}
	return texts
}

// Bool parses true/false, yes/no or on/off, ignoring case.
func (v Value) Bool() bool {
	switch text := v.Text(); strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		v.Failf("%s %.80q must be true or false", v.name, text)
	}
	return false
}

// Int parses an integer from minValue to maxValue. The bounds must be below 2^53 in magnitude.
func (v Value) Int(minValue, maxValue int64) int64 {
	text := v.Text()
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || number != math.Trunc(number) || number < float64(minValue) || number > float64(maxValue) {
		v.Failf("%s %.80q must be a whole number from %d to %d", v.name, text, minValue, maxValue)
		return 0
	}
	return int64(number)
}

// Decimal parses a number from 0 to maxValue, and returns it multiplied by scale.
func (v Value) Decimal(scale, maxValue int64) int64 {
	return v.parseDecimal(v.Text(), scale, maxValue, "")
}

// Percent parses a percentage, and returns it in millionths.
func (v Value) Percent() int64 {
	text, hasPercentSign := strings.CutSuffix(v.Text(), "%")
	if number, err := strconv.ParseFloat(text, 64); !hasPercentSign && (err != nil || number != 0) {
		v.Failf("%s %.80q must be a percentage with a %% sign, such as 25%%", v.name, text)
	}
	return v.parseDecimal(strings.TrimSpace(text), spec.Million/100, 100, "%")
}

func (v Value) parseDecimal(text string, scale, maxValue int64, suffix string) int64 {
	number, err := strconv.ParseFloat(text, 64)
	// Round down, so that six times 16.66667% does not exceed 100%. The epsilon compensates for the
	// binary representation error of values such as 0.29.
	scaled := math.Floor(number*float64(scale) + 1e-6)
	switch {
	case err != nil || !(number >= 0 && number <= float64(maxValue)):
		v.Failf("%s %.80q must be a number from 0%s to %d%[3]s", v.name, text+suffix, suffix, maxValue)
	case number > 0 && scaled == 0:
		v.Failf("%s %.80q is less than the smallest nonzero value, %g%s", v.name, text+suffix, 1/float64(scale), suffix)
	default:
		return int64(scaled)
	}
	return 0
}

// durationPattern allows spaces around units, but not within a number.
var durationPattern = regexp.MustCompile(`^([\d.]+ ?\pL+ ?)+$`)

// Duration parses a duration such as "1m30s", and returns it in milliseconds.
func (v Value) Duration() int64 {
	text := strings.Join(strings.Fields(v.Text()), " ")
	number, numberErr := strconv.ParseFloat(text, 64)
	duration, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	switch {
	case numberErr == nil && number == 0:
	case strings.HasPrefix(text, "-"):
		v.Failf("%s %.80q is negative", v.name, text)
	case numberErr == nil && number < math.MaxInt64:
		v.Failf("%s %.80q has no unit, so it could be seconds or milliseconds; write %.80ss or %.80sms", v.name, text, text, text)
	case err != nil || !durationPattern.MatchString(text) || duration.Milliseconds() > spec.MaxDurationMs:
		v.Failf("%s %.80q must be a duration such as 500ms, 30s, 1m30s or 24h, and at most 8784h (366 days)", v.name, text)
	case duration%time.Millisecond != 0:
		v.Failf("%s %.80q must be a whole number of milliseconds", v.name, text)
	default:
		return duration.Milliseconds()
	}
	return 0
}

// Amounts parses a mapping of resource names to amounts, such as {cpu: 8, memory: 32GiB}.
func (v Value) Amounts() map[string]int64 {
	amounts := map[string]int64{}
	for _, entry := range v.Entries() {
		amount, err := quantity.Parse(entry.name, entry.Text())
		entry.RecordError(err)
		amounts[entry.name] = amount
	}
	return amounts
}
