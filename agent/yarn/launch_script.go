package yarn

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// addOpensFlags replaces <ADD_OPENS>. These are the JVM flags that YARN's libraries need on Java
// 17.
const addOpensFlags = "--add-opens=java.base/java.lang=ALL-UNNAMED --add-exports=java.base/sun.net.dns=ALL-UNNAMED --add-exports=java.base/sun.net.util=ALL-UNNAMED"

// buildScript returns the shell script that exports the environment and execs the container's
// command.
//
// The launch context's values and command are placed between double quotes without escaping. YARN
// does the same, so clients have already escaped them for that.
func (l *launcher) buildScript() []byte {
	expand := strings.NewReplacer("<LOG_DIR>", l.privatePath("logs"), "<CPS>", ":", "<ADD_OPENS>", addOpensFlags, "{{", "$", "}}", "").Replace
	var script []byte
	for _, name := range slices.Sorted(maps.Keys(l.fixedEnv)) {
		script = fmt.Appendf(script, "export %s=%s\n", name, shellescape.Quote(l.fixedEnv[name]))
	}
	env := map[string]string{}
	for name, value := range l.Env {
		if _, isFixed := l.fixedEnv[name]; !isFixed {
			env[name] = expand(value)
		}
	}
	for _, name := range sortByDependency(env) {
		script = fmt.Appendf(script, "export %s=\"%s\"\n", name, env[name])
	}
	return fmt.Appendf(script, "exec /bin/bash -c \"%s\"\n", expand(strings.Join(l.Command, " ")))
}

var variableReferencePattern = regexp.MustCompile(`\$\{?([A-Za-z_][A-Za-z0-9_]*)`)

// sortByDependency returns the names in env, each after the variables that its value refers to.
func sortByDependency(env map[string]string) (names []string) {
	seen := map[string]bool{}
	var visit func(string)
	visit = func(name string) {
		if value, isSet := env[name]; isSet && !seen[name] {
			seen[name] = true
			for _, match := range variableReferencePattern.FindAllStringSubmatch(value, -1) {
				visit(match[1])
			}
			names = append(names, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		visit(name)
	}
	return names
}
