package ipc

import (
	"fmt"
	"slices"
	"strings"
)

// A Protection is the SASL quality of protection (qop) of a connection. Smaller values are
// stronger, so the zero value is the strongest.
type Protection int

// The values of hadoop.rpc.protection.
const (
	Privacy Protection = iota
	Integrity
	Authentication
)

// Both lists are indexed by Protection.
var (
	protectionNames = []string{"privacy", "integrity", "authentication"}
	qopValues       = []string{"auth-conf", "auth-int", "auth"}
)

func (p Protection) String() string { return protectionNames[p] }

// Type implements pflag.Value.
func (*Protection) Type() string { return "level" }

// Set parses a name that String returns. It implements pflag.Value.
func (p *Protection) Set(name string) error {
	i := slices.Index(protectionNames, name)
	if i < 0 {
		return fmt.Errorf("must be one of %s", strings.Join(protectionNames, ", "))
	}
	*p = Protection(i)
	return nil
}
