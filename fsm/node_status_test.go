package fsm_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestNodeKeepsReservationsUnlessItLosesCapability(t *testing.T) {
	h := newHarness(t)
	app := h.startAppWithTask(testTask)
	ask := h.AskByKey(h.App(app), "k")
	h.mustExecute(h.askCommand(app, &spec.Ask{Key: "k", Total: 2}))
	h.mustExecute(&record.Command{Op: &record.Command_Reserve{Reserve: &record.Reserve{Ask: uint64(ask.ID), Node: 1}}})
	setCapabilities := func(capabilities ...string) {
		register := &record.Register{Node: h.Node(1).Spec, Incarnation: "first", Status: spec.NewNodeStatus("", capabilities)}
		h.mustExecute(&record.Command{Op: &record.Command_Register{Register: register}})
	}
	setCapabilities(spec.CapabilityFencing)
	require.Equal(t, 1, h.Node(1).ReservationCount)
	setCapabilities()
	require.Zero(t, h.Node(1).ReservationCount)
}
