package cmdutil

import "runtime/debug"

// Version returns the version of the module from which the binary was built.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
