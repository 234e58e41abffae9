package runcmd

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/bobbin-sched/bobbin/cmd/internal/appcmd"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// dependencyFlags holds the values of --after and --after-any.
type dependencyFlags struct{ after, afterAny []string }

func (f *dependencyFlags) register(flagSet *pflag.FlagSet) {
	// A string slice would accept an empty value, as in --after "$app" after a failed submission.
	flagSet.StringArrayVar(&f.after, "after", nil, "start once `APP` has succeeded, and cancel this job if it does not; repeatable")
	flagSet.StringArrayVar(&f.afterAny, "after-any", nil, "start once `APP` has ended in any way; repeatable")
}

func (f *dependencyFlags) applyTo(app *spec.App) (err error) {
	if app.After, err = parseAppIDs("--after", f.after); err == nil {
		app.AfterAny, err = parseAppIDs("--after-any", f.afterAny)
	}
	return err
}

func parseAppIDs(flagName string, values []string) (ids []uint64, _ error) {
	for _, value := range values {
		id, err := appcmd.ParseAppID(value)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flagName, err)
		}
		ids = append(ids, id)
	}
	return ids, nil
}
