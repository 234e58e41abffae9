package fsm

import (
	"errors"
	"fmt"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

var (
	// ErrTooNew reports an entry or snapshot written by a later release. The replica must stop,
	// because skipping the entry would make it diverge.
	ErrTooNew = errors.New("it was written by a newer release of Bobbin; upgrade this server")

	// ErrStaleEntry reports an entry that was planned against a different state: its term or
	// sequence number does not match. Every replica ignores such an entry.
	ErrStaleEntry = errors.New("stale log entry: its term or sequence number does not follow the last applied entry")

	// errNoChange is returned by a command handler that succeeded without changing the state.
	errNoChange = errors.New("command does not change the state")
)

// A Result is the outcome of a successful command.
type Result struct {
	// ID is the submitted or claimed app's ID, the registered node's ID, or the installed
	// configuration's version. For Enroll it is the principal's epoch, and for Revoke the number of
	// apps killed.
	ID uint64
	// Resources is the amount used from a closed offer, or the new size of a resized node.
	Resources resource.Vector
	// Changed is false if the command had no effect, so it need not be logged.
	Changed bool
}

// Apply applies the committed entry at the given Raft log index and term. A rejected command is
// skipped, identically on every replica; Apply continues with the rest and returns the joined
// errors.
func (s *State) Apply(index, term uint64, entry *record.Entry) error {
	if entry.Version > MaxSupportedVersion {
		return fmt.Errorf("log entry %d has format version %d, but this build supports up to %d: %w", index, entry.Version, MaxSupportedVersion, ErrTooNew)
	}
	for _, command := range entry.Commands {
		if command.GetOp() == nil {
			return fmt.Errorf("log entry %d contains an unknown command: %w", index, ErrTooNew)
		}
	}
	s.Index = index
	if entry.Term != term || entry.Seq != s.Seq+1 {
		return ErrStaleEntry
	}
	s.Seq = entry.Seq
	s.Advance(entry.NowMs)
	s.history.unixMs = entry.UnixMs
	var errs []error
	for _, command := range entry.Commands {
		if _, err := s.executeOnce(command); err != nil {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// Execute applies one command that is not yet in the log, with the same effect that Apply will have
// on it later.
//
// Only Execute validates the command and enforces per-user limits and max_time_limit. If Apply did too,
// a release with stricter limits would change the meaning of an existing log.
func (s *State) Execute(command *record.Command) (Result, error) {
	if err := validateCommand(command); err != nil {
		return Result{}, &CommandError{InvalidArgument, err}
	}
	if err := s.checkCommandVersion(command); err != nil {
		return Result{}, err
	}
	if err := s.checkUserAskLimit(command.GetUpdate()); err != nil {
		return Result{}, err
	}
	if err := s.checkAskTimeLimits(command.GetUpdate()); err != nil {
		return Result{}, err
	}
	return s.executeOnce(command)
}

// validateCommand performs the checks that do not depend on the state.
func validateCommand(command *record.Command) error {
	if len(command.GetRequest()) > 4*spec.MaxTextBytes {
		return fmt.Errorf("request ID is %d bytes, and the limit is %d", len(command.GetRequest()), 4*spec.MaxTextBytes)
	}
	switch op := command.GetOp().(type) {
	case nil:
		return errors.New("command has no operation")
	case *record.Command_Configure:
		return op.Configure.GetConfig().Check()
	case *record.Command_Register:
		return errors.Join(op.Register.GetNode().Check(), op.Register.GetStatus().Check(), spec.CheckText("the incarnation", op.Register.GetIncarnation()))
	case *record.Command_RecordEvent:
		if op.RecordEvent.GetKind() == spec.Event_KIND_UNSPECIFIED {
			return errors.New("event kind is unspecified")
		}
	case *record.Command_RetireServer:
		return spec.CheckName("server", op.RetireServer.GetServer())
	case *record.Command_Resize:
		return op.Resize.GetCapacity().Check()
	case *record.Command_OpenOffer:
		return op.OpenOffer.GetResources().Check()
	case *record.Command_Drain:
		return spec.CheckDuration("the deadline", op.Drain.GetGraceMs())
	case *record.Command_Submit:
		return errors.Join(op.Submit.GetApp().Check(), op.Submit.GetTaskArray().CheckFor(op.Submit.GetApp()))
	case *record.Command_Attach:
		return spec.CheckText("the session", op.Attach.GetSession())
	case *record.Command_Update:
		return op.Update.GetUpdate().Check()
	case *record.Command_Enroll:
		return errors.Join(spec.CheckPrincipalName(op.Enroll.GetNode(), op.Enroll.GetName()), spec.CheckGroups(op.Enroll.GetGroups()))
	case *record.Command_ConfirmCertificate:
		return validateCommand(&record.Command{Op: &record.Command_Enroll{Enroll: op.ConfirmCertificate.GetSubject()}})
	case *record.Command_Revoke:
		return spec.CheckPrincipalName(op.Revoke.GetNode(), op.Revoke.GetName())
	}
	return nil
}

// executeOnce runs command, unless its request ID has already been applied.
func (s *State) executeOnce(command *record.Command) (Result, error) {
	if result, isDuplicate := s.LookUpRequest(command.Request); isDuplicate {
		return result, nil
	}
	var result Result
	s.history.caller = command.By
	switch err := s.dispatch(command, &result); {
	case errors.Is(err, errNoChange):
		return result, nil
	case err != nil:
		return Result{}, err
	}
	s.deduplication.add(command.Request, result)
	s.ChangedSinceReview = command.GetReview() == nil
	result.Changed = true
	return result, nil
}

// dispatch runs command's handler. Every handler checks its preconditions first, and modifies the
// state only after it can no longer fail.
func (s *State) dispatch(command *record.Command, result *Result) error {
	switch op := command.Op.(type) {
	case *record.Command_Configure:
		return s.applyConfigure(op.Configure, result)

	case *record.Command_RetireServer:
		return s.applyRetireServer(op.RetireServer.GetServer())
	case *record.Command_RaiseClusterVersion:
		return s.applyRaiseClusterVersion(op.RaiseClusterVersion)
	case *record.Command_SetDivergence:
		return s.applySetDivergence(op.SetDivergence)
	case *record.Command_SyncClock:
		return s.applySyncClock(op.SyncClock)
	case *record.Command_RecordEvent:
		s.recordCallerEvent(op.RecordEvent.CloneVT())
		return nil

	case *record.Command_Register:
		return s.applyRegister(op.Register, result)
	case *record.Command_SetNodeState:
		return s.applySetNodeState(op.SetNodeState)
	case *record.Command_Resize:
		return s.applyResize(op.Resize, result)
	case *record.Command_Drain:
		return s.applyDrain(op.Drain)
	case *record.Command_RemoveNode:
		return s.applyRemoveNode(op.RemoveNode)
	case *record.Command_OpenOffer:
		return s.applyOpenOffer(op.OpenOffer)
	case *record.Command_CloseOffer:
		return s.applyCloseOffer(op.CloseOffer, result)
	case *record.Command_Exits:
		return s.applyExits(op.Exits)
	case *record.Command_CleanExits:
		return s.applyCleanExits(op.CleanExits)

	case *record.Command_ClaimAppId:
		return s.applyClaimAppID(op.ClaimAppId, result)
	case *record.Command_Submit:
		return s.applySubmit(op.Submit, result)
	case *record.Command_Admit:
		return s.applyAdmit(op.Admit)
	case *record.Command_Requeue:
		return s.applyRequeue(op.Requeue)
	case *record.Command_ResolveDependency:
		return s.applyResolveDependency(op.ResolveDependency)
	case *record.Command_Attach:
		return s.applyAttach(op.Attach)
	case *record.Command_Update:
		return s.applyUpdate(op.Update)
	case *record.Command_Move:
		return s.applyMove(op.Move)
	case *record.Command_End:
		return s.applyEnd(op.End)
	case *record.Command_CleanUpApp:
		return s.applyCleanUpApp(op.CleanUpApp)

	case *record.Command_Grant:
		return s.applyGrant(op.Grant)
	case *record.Command_Grants:
		return s.applyGrants(op.Grants)
	case *record.Command_Reserve:
		return s.applyReserve(op.Reserve)
	case *record.Command_Unreserve:
		return s.applyUnreserve(op.Unreserve)
	case *record.Command_PromiseStart:
		return s.applyPromiseStart(op.PromiseStart)
	case *record.Command_HoldQuota:
		return s.applyHoldQuota(op.HoldQuota)
	case *record.Command_Review:
		s.ReviewCount++
		s.ReviewedAt = s.Now
		return nil
	case *record.Command_RecordLocalityMiss:
		return s.applyRecordLocalityMiss(op.RecordLocalityMiss)
	case *record.Command_SetStarvation:
		return s.applySetStarvation(op.SetStarvation)
	case *record.Command_SetPreemptionNotice:
		return s.applySetPreemptionNotice(op.SetPreemptionNotice)
	case *record.Command_CancelPreemptionNotice:
		return s.applyCancelPreemptionNotice(op.CancelPreemptionNotice)
	case *record.Command_Reclaim:
		return s.applyReclaim(op.Reclaim)
	case *record.Command_EnforceTimeLimits:
		return s.applyEnforceTimeLimits(op.EnforceTimeLimits)

	case *record.Command_Enroll:
		return s.applyEnroll(op.Enroll, result)
	case *record.Command_Revoke:
		return s.applyRevoke(op.Revoke, result)
	case *record.Command_ConfirmCertificate:
		return s.applyConfirmCertificate(op.ConfirmCertificate)
	case *record.Command_TokenKey:
		return s.applyTokenKey(op.TokenKey)
	case *record.Command_RecordCertificate:
		return s.applyRecordCertificate(op.RecordCertificate)
	case *record.Command_RegisterServerKeys:
		return s.applyRegisterServerKeys(op.RegisterServerKeys)
	case *record.Command_SetAuthorities:
		return s.applySetAuthorities(op.SetAuthorities)
	}
	return rejectf(InvalidArgument, "unknown command %T", command.Op)
}
