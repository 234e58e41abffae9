// Package convert builds API messages from the replicated state, and defines the page size limits.
//
// The functions only read their arguments. Their results share nothing with the state except specs
// and reports, which are immutable, so they remain valid after the state is unlocked.
package convert

// A page of results ends at whichever of these limits it reaches first. They bound both the size of
// a message and how long a read blocks commits.
const (
	MaxPageItems = 2000
	MaxPageBytes = 2 << 20
)
