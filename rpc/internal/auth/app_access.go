package auth

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// IsOwner reports whether the caller may act as app and read its private fields. That is true for
// administrators, the user who submitted it, and its current master.
func (c Caller) IsOwner(app *fsm.App) bool {
	if c.Role == identity.Master {
		return c.Name == identity.ForMaster(uint64(app.ID), uint64(app.Master)).Name
	}
	return c.Role == identity.Admin || c.Role == identity.User && c.Name == app.User
}

// FindVisibleApp returns the app with the given id if the caller may read its public fields. Users
// may read those of every app, because they share queues. A master may read only its own app.
func (c Caller) FindVisibleApp(state *fsm.State, id uint64) (*fsm.App, error) {
	app, err := state.FindApp(fsm.AppID(id))
	if err == nil && c.Role == identity.Master && !c.IsOwner(app) {
		return nil, c.Denyf("use %s: it is not that app's current master", app.ID)
	}
	return app, err
}

// FindOwnedApp returns the app with the given id if IsOwner is true for it.
func (c Caller) FindOwnedApp(state *fsm.State, id uint64) (*fsm.App, error) {
	app, err := c.FindVisibleApp(state, id)
	if err == nil && !c.IsOwner(app) {
		return nil, c.Denyf("use %s, which belongs to %s", app.ID, app.User)
	}
	return app, err
}

// FindAdministeredApp returns the app with the given id if the caller may kill or move it, either
// as its owner or as an administrator of its queue.
func (c Caller) FindAdministeredApp(state *fsm.State, id uint64) (*fsm.App, error) {
	if app := state.App(fsm.AppID(id)); app != nil && c.ToUser().Administers(state, app.Queue) {
		return app, nil
	}
	return c.FindOwnedApp(state, id)
}
