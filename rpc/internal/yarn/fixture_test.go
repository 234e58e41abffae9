package yarn

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
)

// A stateFixture is a state with one app, and nodes a and b on hosts A and B in racks ra and rb.
type stateFixture struct {
	*testing.T
	*fsm.State
}

func newStateFixture(t *testing.T) stateFixture {
	t.Helper()
	f := stateFixture{t, fsm.New()}
	for name, address := range map[string]string{"a": "A:1", "b": "B:1"} {
		f.execute(&record.Command{Op: &record.Command_Register{Register: &record.Register{Node: &spec.Node{
			Name: name, Rack: "r" + name, Capacity: &spec.Resources{Cpu: 1000 * milliCPUPerCore, Memory: 1000 * mebibyte},
			Labels: map[string]string{hadoop.NodeLabel: "true", hadoop.AddressLabel: address},
		}}}})
	}
	f.execute(&record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: &spec.App{Queue: "default"}, User: "u"}}})
	f.execute(&record.Command{Op: &record.Command_Admit{Admit: &record.Admit{App: 1}}})
	f.execute(&record.Command{Op: &record.Command_Attach{Attach: &record.Attach{App: 1, Session: masterSession}}})
	return f
}

func (f stateFixture) execute(command *record.Command) {
	_, err := f.Execute(command)
	require.NoError(f, err)
}

// sendRequests applies requests and blacklist as an allocate call would, and returns the app's
// first ask.
func (f stateFixture) sendRequests(received position, blacklist []string, requests ...*hadoop.ResourceRequest) *fsm.Ask {
	translator := newAskTranslator(f.State, f.App(1), received)
	require.NoError(f, translator.applyRequests(requests))
	translator.applyBlacklist(blacklist, blacklist != nil)
	f.execute(fsmtest.NewUpdateCommand(f.App(1), &spec.Update{Asks: translator.listChangedAsks()}))
	return f.Ask(1)
}

func newRequest(location string, count int32) *hadoop.ResourceRequest {
	return &hadoop.ResourceRequest{Place: location, Count: count, Size: &hadoop.Resource{Mebibytes: 1, Cores: 1}}
}

func (f stateFixture) grantContainer(askID uint64) {
	f.execute(&record.Command{Op: &record.Command_Grant{Grant: &record.Grant{Ask: askID, Nodes: []uint32{1}}}})
}
