package linearizability

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCheckRejectsOnlyNonLinearizableHistories(t *testing.T) {
	for name, test := range map[string]struct {
		calls         []call
		expectedError string
	}{
		"reads during a write return either value": {calls: []call{
			{kind: writeQueue, queue: "b", start: 1, end: 9},
			{kind: readQueue, queue: "a", start: 2, end: 3},
			{kind: readQueue, queue: "b", start: 4, end: 5},
		}},
		"an abandoned write takes effect later or never": {calls: []call{
			{kind: writeQueue, queue: "b", start: 1, end: neverReturned},
			{kind: writeQueue, queue: "c", start: 2, end: neverReturned},
			{kind: readQueue, queue: "a", start: 3, end: 4},
			{kind: readQueue, queue: "b", start: 5, end: 6},
			{kind: submitApp, start: 1, end: neverReturned},
			{kind: submitApp, app: 12, start: 2, end: 3},
		}},
		"a stale read": {expectedError: "a read that returned queue a, sent to old", calls: []call{
			{kind: writeQueue, queue: "b", start: 1, end: 2},
			{kind: readQueue, queue: "a", target: "old", start: 3, end: 4},
			{kind: readQueue, queue: "b", start: 5, end: 6},
		}},
		"a read of an uncommitted write": {expectedError: "a lookup of app-11 (found: false)", calls: []call{
			{kind: submitApp, start: 1, end: neverReturned},
			{kind: lookUpApp, app: 11, found: true, start: 2, end: 3},
			{kind: lookUpApp, app: 11, start: 4, end: 5},
		}},
		"a lost write": {expectedError: "a submission that returned app-11", calls: []call{
			{kind: submitApp, app: 11, start: 1, end: 2},
			{kind: submitApp, app: 11, start: 3, end: 4},
		}},
		"a write that takes effect twice": {expectedError: "a submission that returned app-12", calls: []call{
			{kind: submitApp, app: 12, start: 1, end: 2},
		}},
	} {
		err := (&History{modelState{10, "a"}, test.calls}).Check()
		if test.expectedError == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, test.expectedError, name)
		}
	}
}
