package scheduler

// isRegainingMember reports whether the ask is a gang that waits to replace a lost member.
// Its other members are idle until then, so it is served ahead of the scheduling order and
// of ordinary reservations.
func (a *ask) isRegainingMember() bool { return a.isWaiting && a.HasLostMember }

// outranksReservationsOf reports whether the ask may take what holder has reserved.
func (a *ask) outranksReservationsOf(holder *ask) bool {
	return a.isRegainingMember() && !holder.isRegainingMember() && holder.preemptingCount == 0
}

// tryYieldToRegainingGang is called when holder is about to be granted. If that would take
// resources with which a gang could regain its members, it grants them to the gang instead
// and returns true.
func (s *Scheduler) tryYieldToRegainingGang(holder *ask) bool {
	if len(s.waits.regainingGangs) == 0 {
		return false
	}
	s.updateForecasts()
	search := &backfillSearch{Scheduler: s, holders: set[*ask]{holder: {}}}
	for _, gang := range sortMembers(s.waits.regainingGangs, getAskID) {
		if !gang.outranksReservationsOf(holder) {
			continue
		}
		if nodeIDs := search.findNodes(gang); nodeIDs != nil {
			s.grantContainers(gang, nodeIDs)
			return true
		}
	}
	return false
}
