package api

import "cmp"

// A leader of the first release sets only the fields that are in cluster time. The methods in this
// file fall back on those, so that a client can be upgraded before the servers.

// ComputeElapsedMs returns how long the container has been running its current task, or has been
// idle. nowMs is the current cluster time.
func (c *Container) ComputeElapsedMs(nowMs int64) int64 {
	return selectElapsedMs(c.SinceUnixMs, c.ElapsedMs, nowMs-c.SinceMs)
}

// ComputeElapsedMs returns how long the reservation has been held. nowMs is the current cluster time.
func (r *Reservation) ComputeElapsedMs(nowMs int64) int64 {
	return selectElapsedMs(r.GetSinceUnixMs(), r.GetElapsedMs(), nowMs-r.GetSinceMs())
}

// ComputeElapsedMs returns the time from submission until the app ended, or else until now.
// nowUnixMs is the caller's wall clock.
func (a *AppInfo) ComputeElapsedMs(nowUnixMs int64) int64 {
	return cmp.Or(a.ElapsedMs, max(cmp.Or(a.EndedUnixMs, nowUnixMs)-a.SubmittedUnixMs, 0))
}

func selectElapsedMs(sinceUnixMs, elapsedMs, clusterElapsedMs int64) int64 {
	if sinceUnixMs == 0 {
		return max(clusterElapsedMs, 0)
	}
	return elapsedMs
}
