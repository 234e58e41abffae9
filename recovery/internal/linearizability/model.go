package linearizability

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// checkTimeout limits the search for a linearization, which can take exponential time.
const checkTimeout = 30 * time.Second

// A callKind is an operation on one of the model's two objects. The last app ID is a counter, which
// submitApp increments and lookUpApp reads. The queue of one app is a register.
type callKind int

const (
	submitApp callKind = iota
	lookUpApp
	writeQueue
	readQueue
)

var callKindNames = [...]string{submitApp: "submissions", lookUpApp: "lookups", writeQueue: "moves", readQueue: "queue reads"}

// minAnswerCount is the number of answered calls of each kind that Recorder.AwaitAnswers requires.
const minAnswerCount = 2

// neverReturned is the end time of a call whose outcome is unknown. Such a call may take effect at
// any time after its start, including after every other call.
const neverReturned = time.Duration(math.MaxInt64)

// A call is one request and its response.
type call struct {
	kind  callKind
	app   uint64 // the result of submitApp, or the argument of lookUpApp
	found bool   // the result of lookUpApp
	queue string // the argument of writeQueue, or the result of readQueue

	target     string        // a server name, or currentLeader
	start, end time.Duration // since the Recorder started
}

func (c call) String() string {
	description := [...]string{
		submitApp:  fmt.Sprintf("a submission that returned app-%d", c.app),
		lookUpApp:  fmt.Sprintf("a lookup of app-%d (found: %t)", c.app, c.found),
		writeQueue: "a move to " + c.queue,
		readQueue:  "a read that returned queue " + c.queue,
	}[c.kind]
	return fmt.Sprintf("%s, sent to %s at %s", description, c.target, c.start.Round(time.Microsecond))
}

// A modelState holds the values of the counter and the register.
type modelState struct {
	lastApp uint64
	queue   string
}

// applyCall reports whether c's response is legal in state s, and returns the state after c.
func (s modelState) applyCall(c call) (isLegal bool, next modelState) {
	switch c.kind {
	case submitApp:
		s.lastApp++
		return c.end == neverReturned || c.app == s.lastApp, s
	case lookUpApp:
		return c.found == (c.app <= s.lastApp), s
	case writeQueue:
		s.queue = c.queue
		return true, s
	default:
		return c.queue == s.queue, s
	}
}

// A History is the calls that a Recorder's clients made.
type History struct {
	initialState modelState
	calls        []call
}

// CountAnswered returns the number of calls that received a response.
func (h *History) CountAnswered() (total int) {
	for _, count := range h.countAnsweredByKind(0) {
		total += count
	}
	return total
}

func (h *History) countAnsweredByKind(since time.Duration) (counts [len(callKindNames)]int) {
	for _, c := range h.calls {
		if c.start >= since && c.end != neverReturned {
			counts[c.kind]++
		}
	}
	return counts
}

// checkAnswerCounts returns an error unless every kind has minAnswerCount answered calls that started
// at or after since.
func (h *History) checkAnswerCounts(since time.Duration) error {
	var shortfalls []string
	for kind, count := range h.countAnsweredByKind(since) {
		if count < minAnswerCount {
			shortfalls = append(shortfalls, fmt.Sprintf("%d %s were answered, expected at least %d", count, callKindNames[kind], minAnswerCount))
		}
	}
	if shortfalls == nil {
		return nil
	}
	return errors.New(strings.Join(shortfalls, "; "))
}

// Check returns nil if the history is linearizable, that is, if each call could have taken effect
// atomically at some time between its start and its end.
func (h *History) Check() error {
	model := porcupine.Model{
		Init: func() any { return h.initialState },
		Step: func(state, input, _ any) (bool, any) { return state.(modelState).applyCall(input.(call)) },
	}
	// Linearizability is a local property, so each object can be checked separately.
	for _, objectKinds := range [][]callKind{{submitApp, lookUpApp}, {writeQueue, readQueue}} {
		var operations []porcupine.Operation
		for _, c := range h.calls {
			if slices.Contains(objectKinds, c.kind) {
				operations = append(operations, porcupine.Operation{Input: c, Call: int64(c.start), Return: int64(c.end)})
			}
		}
		switch porcupine.CheckOperationsTimeout(model, operations, checkTimeout) {
		case porcupine.Illegal:
			return fmt.Errorf("no linearization is consistent with %s", findFirstIllegalCall(model, operations))
		case porcupine.Unknown:
			return fmt.Errorf("no linearization of %d calls was found within %s", len(operations), checkTimeout)
		}
	}
	return nil
}

// findFirstIllegalCall returns the call with the earliest end among those that the longest partial
// linearization omits.
func findFirstIllegalCall(model porcupine.Model, operations []porcupine.Operation) call {
	_, info := porcupine.CheckOperationsVerbose(model, operations, checkTimeout)
	var longest []int
	for _, linearization := range slices.Concat(info.PartialLinearizations()...) {
		if len(linearization) > len(longest) {
			longest = linearization
		}
	}
	earliest := call{end: neverReturned}
	for i, operation := range operations {
		if c := operation.Input.(call); c.end <= earliest.end && !slices.Contains(longest, i) {
			earliest = c
		}
	}
	return earliest
}
