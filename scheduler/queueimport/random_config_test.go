package queueimport

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/admission"
	"github.com/bobbin-sched/bobbin/scheduler/queuefile"
)

// A yarnQueue is a reference model of YARN's access rules. It shares no code with the importer.
type yarnQueue struct {
	name          string
	parent        *yarnQueue
	children      []*yarnQueue
	submit, admin *string
	stopped       bool
}

var listSeparator = regexp.MustCompile(`\s*[,\n]\s*`)

// isInACL reports whether user is in the ACL that getACL selects, on q or any ancestor.
func (q *yarnQueue) isInACL(user admission.User, getACL func(*yarnQueue) *string) bool {
	list := getACL(q)
	if list == nil {
		return q.parent == nil || q.parent.isInACL(user, getACL)
	}
	for i, field := range strings.SplitN(*list, " ", 2) {
		field = strings.TrimSpace(field)
		userNames := [][]string{{user.Name}, user.Groups}[i]
		if field == "*" || slices.ContainsFunc(listSeparator.Split(field, -1), func(name string) bool { return slices.Contains(userNames, name) }) {
			return true
		}
	}
	return q.parent != nil && q.parent.isInACL(user, getACL)
}

func (q *yarnQueue) isAdministeredBy(user admission.User) bool {
	return q.isInACL(user, func(q *yarnQueue) *string { return q.admin })
}

func (q *yarnQueue) isStopped() bool { return q != nil && (q.stopped || q.parent.isStopped()) }

func (q *yarnQueue) acceptsAppsFrom(user admission.User) bool {
	return !q.isStopped() && (q.isAdministeredBy(user) || q.isInACL(user, func(q *yarnQueue) *string { return q.submit }))
}

// A configGenerator generates random scheduler configurations, including ones with common typos.
type configGenerator struct {
	*rand.Rand
	fair bool
}

func (g configGenerator) pickOne(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g configGenerator) generateACL() *string {
	if g.IntN(3) == 0 {
		return nil
	}
	text := g.pickOne("ann", "bob", " ", " ", "cy")
	for range g.IntN(5) {
		text += g.pickOne("ann", "bob", "cy", "data", ",", ",", " ", " ", ", ", "\n", "\t", "*", ",*", "\u00e9")
	}
	return &text
}

func (g configGenerator) generateQueue(parent *yarnQueue, name string, depth int) *yarnQueue {
	q := &yarnQueue{name: name, parent: parent, submit: g.generateACL(), admin: g.generateACL(), stopped: !g.fair && g.IntN(12) == 0}
	names := []string{"default", "ann", "a b", "a_b", "a/b", "root", "-", strings.Repeat("n", 70)}
	if depth == 0 || depth < 3 && g.IntN(2) == 0 {
		for _, i := range g.Perm(len(names))[:1+g.IntN(3)] {
			if depth > 0 || !g.fair || names[i] != "root" {
				q.children = append(q.children, g.generateQueue(q, names[i], depth+1))
			}
		}
	}
	return q
}

// generateSettings returns random settings for q, as key-value pairs.
func (g configGenerator) generateSettings(q *yarnQueue) (settings [][2]string) {
	set := func(capacityKey, fairKey, value string) {
		if key := map[bool]string{false: capacityKey, true: fairKey}[g.fair]; key != "" && value != "" {
			settings = append(settings, [2]string{key, value})
		}
	}
	amounts := fmt.Sprintf("memory-mb=%d, vcores=%d", g.IntN(5)*1000+1, g.IntN(4))
	percent := fmt.Sprint(1 + g.IntN(100))
	set("capacity", "", g.pickOne(percent, percent, "33.34", "2w", "["+amounts+"]"))
	set("maximum-capacity", "", g.pickOne("", "", "-1", fmt.Sprint(g.IntN(101)), "[memory=2000,vcores=1]"))
	set("", "minResources", g.pickOne("", amounts, percent+"%"))
	set("", "maxResources", g.pickOne("", "", "2000 mb, 1 vcores", "0 mb,0 vcores", fmt.Sprint(g.IntN(120), "%")))
	set("user-limit-factor", "weight", g.pickOne("", "0", "0.5", "1e9"))
	set("maximum-am-resource-percent", "maxAMShare", g.pickOne("", "-1", "0.3", "20"))
	set("maximum-applications", "maxRunningApps", g.pickOne("5", "2147483647"))
	set("minimum-user-limit-percent", "fairSharePreemptionTimeout", g.pickOne("", "", "30", "-1", "9223372036854775807"))
	if q.stopped {
		set("state", "", "STOPPED")
	}
	if q.submit != nil {
		set("acl_submit_applications", "aclSubmitApps", *q.submit)
	}
	if q.admin != nil {
		set("acl_administer_queue", "aclAdministerApps", *q.admin)
	}
	return settings
}

func (g configGenerator) generateCapacityLines(q *yarnQueue, path string) (lines []string) {
	for _, s := range g.generateSettings(q) {
		lines = append(lines, path+"."+s[0]+"="+s[1])
	}
	var names []string
	for _, child := range q.children {
		names, lines = append(names, child.name), append(lines, g.generateCapacityLines(child, path+"."+child.name)...)
	}
	return append(lines, path+".queues="+strings.Join(names, ","))
}

func (g configGenerator) generateFairElement(q *yarnQueue) string {
	var b strings.Builder
	for _, s := range g.generateSettings(q) {
		fmt.Fprintf(&b, "<%s>%s</%[1]s>", s[0], s[1])
	}
	for _, child := range q.children {
		b.WriteString(g.generateFairElement(child))
	}
	return fmt.Sprintf("<queue name=%q>%s</queue>", q.name, &b)
}

var testUsers = []admission.User{
	{Name: "ann"}, {Name: "bob", Groups: []string{"data"}}, {Name: "cy", Groups: []string{"ann"}}, {Name: "data", Groups: []string{"bob", "cy"}}, {Name: "eve"},
}

// Every imported configuration is valid and grants no access that YARN denies. If root sets both of
// its ACLs, it also denies no access that YARN grants.
func TestAccessIsNeverWidened(t *testing.T) {
	dir, outcomes := t.TempDir(), map[bool]int{}
	for seed := range uint64(300) {
		g := configGenerator{rand.New(rand.NewPCG(seed, 0)), seed%2 == 0}
		root := g.generateQueue(nil, "root", 0)
		text := buildCapacityXML(g.generateCapacityLines(root, "root")...)
		if g.fair {
			text = buildFairXML(g.generateFairElement(root))
		}
		description := fmt.Sprintf("seed %d\n%s", seed, text)
		result, err := Load(writeFile(t, dir, "in.xml", text))
		require.NoError(t, err, description)
		file, err := queuefile.Format(result.Config)
		require.NoError(t, err, description)
		config, err := queuefile.Parse("out.yaml", file)
		require.NoError(t, err, description)
		state := fsm.New()
		_, err = state.Execute(&record.Command{Op: &record.Command_Configure{Configure: &record.Configure{Config: config}}})
		require.NoError(t, err, description)

		exact := root.submit != nil && root.admin != nil
		var compare func(model *yarnQueue, queues []*spec.Queue, path string)
		compare = func(model *yarnQueue, queues []*spec.Queue, path string) {
			for i, q := range queues {
				child := &yarnQueue{parent: model} // a queue that YARN would create dynamically
				if i < len(model.children) {
					child = model.children[i]
				}
				compare(child, q.Queues, path+"."+q.Name)
			}
			if len(queues) > 0 {
				return
			}
			for _, user := range testUsers {
				_, submitErr := admission.ResolveQueue(state, user, path)
				submits, administers := submitErr == nil, user.Administers(state, state.QueueByPath(path).ID)
				outcomes[submits]++
				if submits || exact {
					require.Equal(t, model.acceptsAppsFrom(user), submits, "%s submits to %s\n%s\n%s", user.Name, path, description, file)
				}
				if administers || exact && !model.isStopped() {
					require.Equal(t, model.isAdministeredBy(user), administers, "%s administers %s\n%s\n%s", user.Name, path, description, file)
				}
			}
		}
		compare(root, config.Queues, spec.Root)
	}
	require.Greater(t, min(outcomes[true], outcomes[false]), 500, "the generated files must cover both accepted and rejected submissions")
}

func FuzzLoad(f *testing.F) {
	for seed := range uint64(4) {
		g := configGenerator{rand.New(rand.NewPCG(seed, 0)), true}
		f.Add(buildFairXML(g.generateFairElement(g.generateQueue(nil, "a", 2)) + `<queue name="u" type="parent"/><queuePlacementPolicy><rule name="nestedUserQueue">
			<rule name="default" queue="u"/></rule><rule name="default" queue="b.c"/></queuePlacementPolicy>`))
		g.fair = false
		f.Add(buildCapacityXML(append(g.generateCapacityLines(g.generateQueue(nil, "root", 0), "root"), "queue-mappings=u:%user:%user,g:a:ann")...))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "include") {
			t.Skip("an include could read an arbitrary file")
		}
		if result, err := Load(writeFile(t, dir, "in.xml", text)); err == nil {
			file, err := queuefile.Format(result.Config)
			require.NoError(t, err)
			_, err = queuefile.Parse("out.yaml", file)
			require.NoError(t, err)
		}
	})
}
