package drill

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyReReservationCountMayIncrease(t *testing.T) {
	before := View{
		Reservation: Reservation{Node: "a", SinceMs: 10, ReReservations: 3},
		Preemption:  Reservation{Node: "b", Preempting: true, SinceMs: 20},
		Notice:      Notice{Container: 7, DeadlineMs: 9000},
	}
	renewed := before
	renewed.Reservation.ReReservations++
	assert.True(t, checkReservationsPreserved(before, before, renewed).Passed())
	assert.False(t, checkReservationsPreserved(before, renewed, before).Passed())

	for name, modifyView := range map[string]func(*View){
		"reservation moved":     func(v *View) { v.Reservation.Node = "c" },
		"reservation recreated": func(v *View) { v.Reservation.SinceMs++ },
		"reservation dropped":   func(v *View) { v.Preemption = Reservation{} },
		"deadline postponed":    func(v *View) { v.Notice.DeadlineMs++ },
		"victim changed":        func(v *View) { v.Notice.Container++ },
	} {
		after := before
		modifyView(&after)
		assert.False(t, checkReservationsPreserved(before, after).Passed(), name)
	}
}
