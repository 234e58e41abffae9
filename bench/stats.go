package bench

import "time"

// ToMilliseconds converts d to milliseconds with microsecond precision, as used in reports.
func ToMilliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// Percentile returns the nearest-rank percentile of sorted, which must be ascending and not empty.
func Percentile(sorted []float64, percent int) float64 {
	return sorted[(len(sorted)*percent+99)/100-1]
}

// ceilDiv returns a/b rounded up.
func ceilDiv(a, b int) int { return (a + b - 1) / b }
