package fsm

import (
	"fmt"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/record"
)

// claimKey returns the key under which user's claim of id is stored in the deduplication cache,
// which evicts unused claims eventually. The key is replicated state.
func claimKey(user string, id AppID) string { return fmt.Sprintf("claim of %s by %s", id, user) }

// isAppIDClaimed reports whether any user can still submit an app under id.
func (s *State) isAppIDClaimed(id AppID) (isClaimed bool) {
	prefix := claimKey("", id)
	s.deduplication.results.Ascend(prefix, func(key string, claim Result) bool {
		isClaimed = strings.HasPrefix(key, prefix) && claim.ID != 0
		return false
	})
	return isClaimed
}

func (s *State) applyClaimAppID(command *record.ClaimAppId, result *Result) error {
	s.lastIDs.app++
	result.ID = uint64(s.lastIDs.app)
	s.deduplication.add(claimKey(command.GetUser(), s.lastIDs.app), *result)
	return nil
}

// takeAppID returns the ID for a submission: the claimed ID, which it marks as used, or else the
// next in sequence.
func (s *State) takeAppID(command *record.Submit) (AppID, error) {
	id := AppID(command.Claimed)
	if id == 0 {
		s.lastIDs.app++
		return s.lastIDs.app, nil
	}
	if claim, _ := s.LookUpRequest(claimKey(command.User, id)); claim.ID == 0 {
		return 0, rejectf(FailedPrecondition, "app ID %s is already used, has expired, or was not issued to %s; ask for a new one", id, command.User)
	}
	s.deduplication.results.Set(claimKey(command.User, id), Result{})
	return id, nil
}
