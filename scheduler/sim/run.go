package sim

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidwall/btree"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/scheduler"
)

const (
	// MaxContainers limits the containers in a Result, which is held in memory.
	MaxContainers = 5_000_000
	// maxStepsWithoutGrant is the number of consecutive planning steps without a grant after which
	// the scheduler is assumed to be in a livelock.
	maxStepsWithoutGrant = 1_000_000
)

// A Round is the scheduling at one instant, run until no decision remains. A container with a
// runtime of 0 causes another round at the same instant.
type Round struct {
	// State is the simulation's live state. Do not modify it; Clone it to retain it.
	State     *fsm.State
	Scheduler *scheduler.Scheduler
	Decisions []*record.Command
}

// Run simulates scenario. If afterRound is not nil, it is called after each round, and an error
// from it aborts the run. Failed checks are reported in the Result, not in the error.
func Run(scenario *Scenario, afterRound func(Round) error) (*Result, error) {
	s := newSimulation(scenario)
	s.afterRound = afterRound
	if scenario.Config != nil {
		if err := s.configure(scenario.Config); err != nil {
			return nil, err
		}
	}
	until := scenario.Until
	for now := fsm.Time(0); now <= until && now != fsm.Never; now = s.nextInstant() {
		s.evaluateChecksBefore(now)
		if err := s.runInstant(now); err != nil {
			return nil, err
		}
		if until == fsm.Never && len(s.events) == 0 && len(s.liveContainers) == 0 {
			break
		}
	}
	if until == fsm.Never {
		until = s.state.Now
	}
	// Validate the checks last, so that an invalid event is reported before a check that refers to
	// it.
	if err := scenario.validateChecks(); err != nil {
		return nil, err
	}
	s.evaluateChecksBefore(fsm.Never)
	s.advanceClock(until)
	for _, a := range s.apps {
		s.recordFinalAppState(a)
	}
	s.result.Until, s.result.Statistics = Seconds(until), s.computeStatistics()
	s.result.Passed = s.result.Err() == nil
	return s.result, nil
}

// A simulation is a cluster with its simulated masters and agents. A failover replaces only state
// and scheduler.
type simulation struct {
	state      *fsm.State
	scheduler  *scheduler.Scheduler
	afterRound func(Round) error

	events []Event // not yet applied, in time order
	checks []Check // not yet evaluated, in time order

	appsByName         map[string]*simulatedApp
	apps               []*simulatedApp // in order of submission
	remainingAskCounts map[string]int  // Ask actions still in events, by app name
	appsByID           map[fsm.AppID]*simulatedApp
	dirtyApps          []*simulatedApp // apps whose master may have work to do
	liveContainers     map[fsm.ContainerID]*simulatedContainer
	completions        btree.Map[fsm.Time, []*simulatedContainer] // by completion time

	capacityTime resourceTime            // of the cluster
	usedTime     map[string]resourceTime // by the path of a leaf queue

	recorder
}

func newSimulation(scenario *Scenario) *simulation {
	s := &simulation{
		state:              fsm.New(),
		events:             slices.SortedStableFunc(slices.Values(scenario.Events), func(a, b Event) int { return cmp.Compare(a.At, b.At) }),
		checks:             slices.SortedStableFunc(slices.Values(scenario.Expect), func(a, b Check) int { return cmp.Compare(a.At, b.At) }),
		appsByName:         map[string]*simulatedApp{},
		remainingAskCounts: map[string]int{},
		appsByID:           map[fsm.AppID]*simulatedApp{},
		liveContainers:     map[fsm.ContainerID]*simulatedContainer{},
		capacityTime:       resourceTime{},
		usedTime:           map[string]resourceTime{},
		recorder:           newRecorder(scenario),
	}
	s.scheduler = scheduler.New(s.state)
	for _, event := range s.events {
		if ask, ok := event.Action.(Ask); ok {
			s.remainingAskCounts[ask.App]++
		}
	}
	return s
}

// nextInstant returns the time of the next event, container completion or scheduler timer.
func (s *simulation) nextInstant() fsm.Time {
	next := s.scheduler.NextPlanTime()
	if len(s.events) > 0 {
		next = min(next, s.events[0].At)
	}
	if at, _, ok := s.completions.Min(); ok {
		next = min(next, at)
	}
	return next
}

// evaluateChecksBefore evaluates the checks whose time is before now. The state has not changed
// since the previous instant, so a check needs no instant of its own and never triggers scheduling.
func (s *simulation) evaluateChecksBefore(now fsm.Time) {
	for ; len(s.checks) > 0 && s.checks[0].At < now; s.checks = s.checks[1:] {
		check := s.checks[0]
		s.result.Checks = append(s.result.Checks, check.evaluate(s.metrics[check.Filter][check.Metric]))
	}
}

func (s *simulation) advanceClock(now fsm.Time) {
	s.capacityTime.add(s.state.Capacity, now-s.state.Now)
	s.state.Advance(now)
}

// runInstant completes the containers due at now, applies the events, and runs the scheduler.
func (s *simulation) runInstant(now fsm.Time) error {
	s.advanceClock(now)
	due, _ := s.completions.Delete(now)
	for _, c := range due {
		if err := s.stopContainer(c, Completed); err != nil {
			return err
		}
	}
	for ; len(s.events) > 0 && s.events[0].At <= now; s.events = s.events[1:] {
		if err := s.events[0].Action.apply(s); err != nil {
			return s.events[0].position.Wrap(err)
		}
	}
	decisions, err := s.scheduleUntilIdle()
	if err != nil {
		return fmt.Errorf("at %s: %w", Seconds(now), err)
	}
	s.result.Timeline = s.timeline.flush(s.result.Timeline, now)
	if s.afterRound == nil {
		return nil
	}
	return s.afterRound(Round{s.state, s.scheduler, decisions})
}

// scheduleUntilIdle plans one step at a time, because simulated masters and agents react with no
// latency: an app's asks become schedulable as soon as its master is granted.
func (s *simulation) scheduleUntilIdle() (allDecisions []*record.Command, _ error) {
	for stepsWithoutGrant := 0; stepsWithoutGrant < maxStepsWithoutGrant; stepsWithoutGrant++ {
		if err := s.runMasters(); err != nil {
			return nil, err
		}
		s.closeEndedReservations(s.state)
		previousGrantCount := len(s.result.Containers)
		decisions, more := s.scheduler.Plan(1)
		if len(decisions) == 0 && !more && s.scheduler.NextPlanTime() > s.state.Now {
			return allDecisions, nil
		}
		for _, decision := range decisions {
			if err := s.handleDecision(decision); err != nil {
				return nil, err
			}
		}
		allDecisions = append(allDecisions, decisions...)
		if len(s.result.Containers) > MaxContainers {
			return nil, fmt.Errorf("the scenario grants more than %d containers, which is the limit; shorten it", MaxContainers)
		} else if len(s.result.Containers) > previousGrantCount {
			stepsWithoutGrant = 0
		}
	}
	return nil, fmt.Errorf("the scheduler ran %d steps without a grant and did not become idle; this is a bug in Bobbin", maxStepsWithoutGrant)
}

// handleDecision records decision, and simulates the reaction of masters and agents.
func (s *simulation) handleDecision(decision *record.Command) error {
	switch op := decision.Op.(type) {
	case *record.Command_Admit:
		if a := s.appsByID[fsm.AppID(op.Admit.App)]; fsm.Time(a.Submitted) < s.state.Now {
			s.timeline.addLinef(a.Name, "admitted")
		}
	case *record.Command_Requeue:
		s.timeline.addLinef(s.appsByID[fsm.AppID(op.Requeue.App)].Name, "queued again, because none of its asks can fit")
	case *record.Command_Grant:
		s.startGrantedContainers(s.syncAskReservations(op.Grant.Ask))
	case *record.Command_Reserve:
		s.syncAskReservations(op.Reserve.Ask)
	case *record.Command_Unreserve:
		s.syncAskReservations(op.Unreserve.Ask)
	case *record.Command_SetStarvation:
		if name := s.appsByID[fsm.AppID(op.SetStarvation.App)].Name; op.SetStarvation.Starved {
			s.timeline.addLinef(name, "is below its share")
		}
	case *record.Command_SetPreemptionNotice:
		beneficiary := s.appsByID[fsm.AppID(op.SetPreemptionNotice.ForApp)].Name
		s.timeline.addNodeLine(s.containerLocation(op.SetPreemptionNotice.Container),
			fmt.Sprintf("under notice until %s for %s", Seconds(op.SetPreemptionNotice.DeadlineMs), beneficiary))
	case *record.Command_CancelPreemptionNotice:
		s.timeline.addNodeLine(s.containerLocation(op.CancelPreemptionNotice.Container), "no longer under notice")
	case *record.Command_EnforceTimeLimits:
		return s.handleTimeLimits(op.EnforceTimeLimits.Containers)
	case *record.Command_Reclaim:
		return s.stopContainer(s.liveContainers[fsm.ContainerID(op.Reclaim.Container)], Preempted)
	}
	return nil
}

// syncAskReservations records the changes to the reservations of ask id, and returns its app.
func (s *simulation) syncAskReservations(id uint64) *simulatedApp {
	ask := s.state.Ask(fsm.AskID(id))
	a := s.appsByID[ask.App]
	s.syncReservations(s.state, a.Name, ask)
	return a
}

// containerLocation returns the app, key and node of a container. Container IDs are consecutive
// from 1, so they index result.Containers.
func (s *simulation) containerLocation(id uint64) Filter { return s.result.Containers[id-1].Filter }

// execute runs command on the state, and discards its result.
func (s *simulation) execute(command *record.Command) error {
	_, err := s.state.Execute(command)
	return err
}
