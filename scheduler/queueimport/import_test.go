package queueimport

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"github.com/bobbin-sched/bobbin/scheduler/queuefile"
)

// buildCapacityXML converts "key=value" lines to a capacity-scheduler.xml with one property per
// line.
func buildCapacityXML(lines ...string) string {
	var b strings.Builder
	for _, line := range lines {
		key, value, _ := strings.Cut(line, "=")
		fmt.Fprintf(&b, "<property><name>%s%s</name><value>%s</value></property>\n", capacityPrefix, key, value)
	}
	return "<configuration>" + b.String() + "</configuration>"
}

func buildFairXML(body string) string { return "<allocations>" + body + "</allocations>" }

func writeFile(tb testing.TB, dir, name, text string) string {
	tb.Helper()
	path := filepath.Join(dir, name)
	require.NoError(tb, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func loadXML(t *testing.T, text string) (*Result, error) {
	t.Helper()
	return Load(writeFile(t, t.TempDir(), "in.xml", text))
}

// requireImport imports text and checks that the result equals the queue file expectedYAML. Each of
// expectedNotes must be a substring of the notes, formatted as "kind setting: text".
func requireImport(t *testing.T, text, expectedYAML string, expectedNotes ...string) {
	t.Helper()
	result, err := loadXML(t, text)
	require.NoError(t, err)
	config, err := queuefile.Parse("expected.yaml", []byte(expectedYAML))
	require.NoError(t, err)
	assert.Empty(t, queuefile.Diff(config, result.Config))
	var actualNotes strings.Builder
	for _, n := range result.Notes {
		fmt.Fprintf(&actualNotes, "%s %s: %s\n", n.Kind, strings.TrimPrefix(n.Setting, capacityPrefix), n.Text)
	}
	for _, note := range expectedNotes {
		assert.Contains(t, actualNotes.String(), note)
	}
}

// buildNeutralCapacityXML is buildCapacityXML with the default user and master limits overridden,
// for tests that are not about them.
func buildNeutralCapacityXML(lines ...string) string {
	return buildCapacityXML(append(lines, "user-limit-factor=-1", "maximum-am-resource-percent=0.5")...)
}

const leafAnchor = "x-leaf: &leaf {order: fifo, max_master_share: 50%}\n"

func TestCapacityPercentages(t *testing.T) {
	requireImport(t, buildCapacityXML(
		"root.queues= web,\n batch ,web", "root.web.capacity=90", "root.web.capacity=20", "root.batch.capacity=80.0", "root.batch.maximum-capacity=90",
		"root.batch.queues=a,b", "root.batch.a.capacity=45", "root.batch.b.capacity=55", "root.batch.b.maximum-capacity=-1",
		"root.batch.b.user-limit-factor=3", "root.batch.b.ordering-policy=fair", "root.batch.b.minimum-user-limit-percent=25",
		"root.batch.disable_preemption=true", "root.batch.b.disable_preemption=false", "root.batch.a.max-parallel-apps=7",
		"root.web.maximum-am-resource-percent=0.3", "root.web.maximum-applications=12", "node-locality-delay=-1",
		"root.gone.capacity=5", "root.web.acl_submit_jobs=ann", "root.web.capcity=1", "root.batch.user-limit-factor=2",
	), `
settings: {locality_wait: 0}
queues:
  - {name: web, guaranteed: 20%, weight: 20, order: fifo, user_max: 20%, max_apps: 12, max_master_share: 30%}
  - name: batch
    guaranteed: 80%
    max: 90%
    weight: 80
    queues:
      - {name: a, guaranteed: 45%, weight: 45, order: fifo, user_max: 40%, preemptable: false, max_apps: 7, max_master_share: 10%}
      - {name: b, guaranteed: 55%, weight: 55, user_share: 25%, max_master_share: 10%}`,
		"ignored root.web.capacity: This setting is overridden on line 4", "ignored root.gone.capacity", "access root.web.acl_submit_jobs",
		"dropped root.web.capcity", "ignored root.batch.user-limit-factor", "changed root.batch.a.user-limit-factor", "dropped preemption")
}

func TestCapacityWeightsAndAmounts(t *testing.T) {
	requireImport(t, buildNeutralCapacityXML("root.queues=a,b", "root.a.capacity=3w", "root.b.capacity=1.0w"),
		leafAnchor+"queues: [{name: a, guaranteed: 75%, weight: 3, <<: *leaf}, {name: b, guaranteed: 25%, <<: *leaf}]")
	requireImport(t, buildNeutralCapacityXML("root.queues=a,b", "root.a.capacity=[memory=4Gi, vcores=4,yarn.io/gpu=2]", "root.a.user-limit-factor=1.5",
		"root.b.capacity=[memory=2048,vcores=0]", "root.b.maximum-capacity=[memory=1024,vcores=0]"), leafAnchor+`queues:
  - {name: a, guaranteed: {memory: 4g, cpu: 4, gpu: 2}, weight: 4, user_max: {memory: 6g}, <<: *leaf}
  - {name: b, guaranteed: {memory: 1g}, max: {memory: 1g}, weight: 2, <<: *leaf}`, "changed root.b.capacity: The guarantee exceeds the queue's maximum")
	requireImport(t, buildNeutralCapacityXML("root.queues=a,b", "root.a.capacity=100", "root.b.capacity=60"),
		leafAnchor+"queues: [{name: a, guaranteed: 62.5%, weight: 100, <<: *leaf}, {name: b, guaranteed: 37.5%, weight: 60, <<: *leaf}]", "scaled down proportionally")
	requireImport(t, buildNeutralCapacityXML("root.queues=a,b", "root.a.capacity=30", "root.b.capacity=2w"),
		leafAnchor+"queues: [{name: a, guaranteed: 30%, weight: 30, <<: *leaf}, {name: b, weight: 2, <<: *leaf}]", "mix capacity modes")
}

func TestClosedQueueHasNoAdministrators(t *testing.T) {
	requireImport(t, buildNeutralCapacityXML("root.queues=p", "root.acl_administer_queue= ops", "root.p.capacity=100", "root.p.queues=on,off,none",
		"root.p.on.capacity=50", "root.p.off.capacity=50", "root.p.off.state=stopped", "root.p.none.capacity=0"), leafAnchor+`queues:
  - name: p
    guaranteed: 100%
    weight: 100
    queues:
      - {name: "on", guaranteed: 50%, weight: 50, admin: {groups: [ops]}, <<: *leaf}
      - {name: "off", guaranteed: 50%, weight: 50, submit: {}, max_apps: 0, <<: *leaf}
      - {name: none, guaranteed: 0%, weight: 0, submit: {}, max_apps: 0, <<: *leaf}`, "access root.p.off.state", "access root.p.none.capacity")
}

func TestACLParsing(t *testing.T) {
	for acl, expected := range map[string]string{
		"ann,bob data":        "{users: [ann, bob], groups: [data]}",
		" data":               "{groups: [data]}",
		"ann, bob":            "{users: [ann], groups: [bob]}",
		"\n  ann\n":           "{groups: [ann]}",
		" ":                   "{}",
		"":                    "{}",
		"ann *":               `{users: ["*"]}`,
		"ann,* data,*":        "{users: [ann], groups: [data]}",
		"ann a b,c":           "{users: [ann], groups: [c]}",
		"ann,${who},bob":      "{users: [ann]}",
		"*${who}":             "{}",
		"ann\u00a0data":       "{}",
		"an<!-- x -->n":       "{users: [ann]}",
		" <![CDATA[ann]]>":    "{}",
		"a&#110;n,&lt;b&gt; ": "{users: [ann]}",
	} {
		text := buildFairXML(`<queue name="default"><aclSubmitApps>` + acl + "</aclSubmitApps></queue>")
		requireImport(t, text, `{queues: [{name: default, submit: `+expected+`}], rules: [{queue: "{user}"}]}`, "access root: The root queue has no admin ACL")
	}
}

func TestPropertyParsingMatchesHadoop(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "more.xml", buildCapacityXML("root.a.capacity=${share}", "root.a.acl_submit_applications=", "root.a.maximum-capacity=90"))
	result, err := Load(writeFile(t, dir, "in.xml", `<!DOCTYPE configuration [<!ENTITY p "`+capacityPrefix+`root">]>
		<configuration xmlns:xi="http://www.w3.org/2001/XInclude">
		<property name="&p;.queues" value="a"/>
		<property><value>ann</value><name> &p;.a.acl_submit_applications </name></property>
		<property><name>&p;.a.maximum-capacity</name><value>70</value><final>true</final></property>
		<property><name>share</name><value>${tens}0</value></property>
		<property><name>tens</name><value>6</value></property>
		<xi:include href="more.xml"/></configuration>`))
	require.NoError(t, err)
	a := result.Config.Queues[0]
	assert.Equal(t, []int64{600_000, 700_000}, []int64{a.Guaranteed.GetFraction(), a.Max.GetFraction()})
	assert.Equal(t, []string{"ann"}, a.Submit.Users)
	assert.Contains(t, result.Notes, Note{Ignored, filepath.Join(dir, "more.xml"), 3, capacityPrefix + "root.a.maximum-capacity", "An earlier value of this property is marked final."})
}

func TestCapacityMappings(t *testing.T) {
	queues := []string{"root.queues=p,people", "root.p.capacity=50", "root.p.queues=etl", "root.p.etl.capacity=100",
		"root.people.capacity=50", "root.people.auto-create-child-queue.enabled=true"}
	const expected = leafAnchor + `queues:
  - {name: p, guaranteed: 50%, weight: 50, queues: [{name: etl, guaranteed: 100%, weight: 100, <<: *leaf}]}
  - {name: people, guaranteed: 50%, weight: 50, max_master_share: 50%}
`
	requireImport(t, buildNeutralCapacityXML(append(queues, "queue-mappings=u:ann:etl, g:data:root.p.etl,u:bob:nowhere,u:cy:%primary_group,u:%user:people.%user")...),
		expected+`rules: [{users: [ann], groups: [data], queue: p.etl}, {users: [cy], queue: "{group}"}, {users: [cy], queue: "p.{group}"}, {queue: people}]`,
		"dropped queue-mappings: root.nowhere is not a leaf")
	requireImport(t, buildNeutralCapacityXML(append(queues, "mapping-rule-format=json", "queue-mappings-override.enable=true", `mapping-rule-json={"rules": [
		{"type": "application", "matches": "x", "policy": "user"}, {"type": "user", "matches": "*", "policy": "user", "parentQueue": "root.p"},
		{"type": "user", "matches": "*", "policy": "setDefaultQueue", "value": "root.p.etl"}, {"type": "user", "matches": "*", "policy": "defaultQueue"}]}`)...),
		expected+`rules: [{queue: "p.{user}"}, {queue: p.etl}]`, "access mapping-rule-json: In YARN, this rule overrides", "not an app's name")
}

func TestFairShares(t *testing.T) {
	requireImport(t, buildFairXML(`
		<queueMaxAppsDefault>9</queueMaxAppsDefault><fairSharePreemptionTimeout>90</fairSharePreemptionTimeout>
		<pool name="p"><maxResources>50.0%</maxResources><minResources>4096mb,4 VCORES</minResources><minSharePreemptionTimeout>5</minSharePreemptionTimeout>
			<queue name="a"><maxResources>40% cpu, 25% memory</maxResources><minResources>vcores=1, memory-mb=6144</minResources><maxAMShare>-1.0f</maxAMShare></queue>
			<queue name="b"><minResources>2048 mb 0 vcores</minResources><schedulingMode>FIFO</schedulingMode><fairSharePreemptionTimeout>2</fairSharePreemptionTimeout></queue>
		</pool>
		<queue name="x.y"><weight>0.0001</weight><allowPreemptionFrom>false</allowPreemptionFrom><userMaxAppsDefault>1</userMaxAppsDefault></queue>
		<queue name="x_y"><fairSharePreemptionThreshold>0</fairSharePreemptionThreshold><queuePlacementPolicy/></queue>
		<queue name="x_y"><maxRunningApps>3</maxRunningApps><minMaps>1</minMaps></queue><weight>2</weight>`), `
queues:
  - name: p
    max: 50%
    guaranteed: {memory: 4g, cpu: 4}
    max_apps: 9
    queues:
      - {name: a, max: 50%, guaranteed: {memory: 3g, cpu: 1}, max_apps: 9, preempt_after: 5s, max_master_share: 100%}
      - {name: b, guaranteed: {memory: 1g}, max_apps: 9, preempt_after: 2s, order: fifo}
  - {name: x_y_2, weight: 0.001, preemptable: false, max_apps: 9, preempt_after: 90s}
  - {name: x_y, max_apps: 3}
  - {name: default, max_apps: 9, preempt_after: 90s}
rules: [{queue: "{user}"}]`,
		"changed root.x.y: Bobbin does not allow", "ignored root.x_y queuePlacementPolicy", "ignored weight", "ignored root.x_y minMaps",
		"changed queueMaxAppsDefault: The root queue cannot have limits", "root.default is added", "the smallest percentage is used")
}

func TestFairPlacement(t *testing.T) {
	const queues = `<queue name="data"/><queue name="users" type="parent"/>`
	buildFile := func(rules string) string {
		return buildFairXML(queues + "<queuePlacementPolicy>" + rules + "</queuePlacementPolicy>")
	}
	requireImport(t, buildFile(`<rule name="specified" create="false"/><rule name="primaryGroup" create="false"/>
		<rule name="nestedUserQueue"><rule name="default" queue="root.users"/></rule><rule name="default" queue="data"/>`),
		`{queues: [{name: data}, {name: users}], rules: [{queue: "{group}"}, {queue: users}]}`, "changed root.users type", "ignored rule default")
	requireImport(t, buildFile(`<rule name="secondaryGroupExistingQueue"/><rule name="reject"/>`),
		`{queues: [{name: data, submit: {groups: [data]}}, {name: users, submit: {}, max_apps: 0}], rules: [{queue: "{group}"}]}`, "access rule reject")
	requireImport(t, buildFile(`<rule name="specified"/><rule name="default" queue="misc.rest"/>`),
		`{queues: [{name: data}, {name: users}, {name: misc, queues: [{name: rest}]}], rules: [{queue: misc.rest}]}`)
}

func TestChildlessGroupParentReceivesGroupMembers(t *testing.T) {
	const rules = `rules: [{groups: [team], queue: team}, {queue: "{group}.{user}"}]`
	buildFile := func(rules string) string {
		return buildFairXML(`<queue name="default"/><queue name="team" type="parent"/><queuePlacementPolicy>` + rules + `<rule name="reject"/></queuePlacementPolicy>`)
	}
	requireImport(t, buildFile(`<rule name="specified" create="false"/><rule name="nestedUserQueue"><rule name="primaryGroup" create="false"/></rule>`),
		"queues: [{name: default}, {name: team}]\n"+rules)
	requireImport(t, buildFile(`<rule name="nestedUserQueue"><rule name="user"/><rule name="primaryGroup" create="false"/></rule>`),
		"queues: [{name: default, submit: {groups: [team]}}, {name: team, submit: {groups: [team]}}]\n"+rules, "ignored rule user: Only one nested rule")
	requireImport(t, buildNeutralCapacityXML("root.queues=team", "root.team.capacity=100", "root.team.auto-create-child-queue.enabled=true", "queue-mappings=u:%user:%primary_group.%user"),
		"queues: [{name: team, guaranteed: 100%, weight: 100, max_master_share: 50%}]\n"+rules)
}

func TestAnyRuleMayHaveNestedParentRule(t *testing.T) {
	requireImport(t, buildFairXML(`<queue name="bob"/><queue name="staff"><queue name="ann"/></queue><queuePlacementPolicy>
		<rule name="user" create="false"><rule name="default" queue="staff"/></rule><rule name="reject"/></queuePlacementPolicy>`), `
queues: [{name: bob, submit: {users: [ann]}}, {name: staff, submit: {users: [ann]}, queues: [{name: ann}]}]
rules: [{queue: "staff.{user}"}]`)
}

func TestCapacityRulesInJSON(t *testing.T) {
	buildFile := func(rules string) string {
		return buildNeutralCapacityXML("root.queues=default,etl", "root.default.capacity=50", "root.etl.capacity=50", "mapping-rule-format=json",
			"queue-mappings-override.enable=true", `mapping-rule-json={"rules": [`+rules+"]}")
	}
	buildQueues := func(extraFields string) string {
		return leafAnchor + fmt.Sprintf("queues: [{name: default, %s}, {name: etl, %[1]s}]\n", "guaranteed: 50%, weight: 50, <<: *leaf"+extraFields)
	}
	requireImport(t, buildFile(`{"type": "user", "matches": "bob", "policy": "setDefaultQueue", "value": "root.etl"},
		{"type": "group", "matches": "data", "policy": "user", "fallbackResult": "placeDefault"},
		{"type": "user", "matches": "*", "policy": "custom", "parentQueue": "root.unused", "customPlacement": "root.etl"}`),
		buildQueues("")+`rules: [{groups: [data], queue: "{user}"}, {groups: [data], queue: default}, {queue: etl}]`, "dropped mapping-rule-json: setDefaultQueue is converted only")
	for _, kind := range []string{"user", "application"} {
		requireImport(t, buildFile(`{"type": "user", "matches": "ann", "policy": "defaultQueue"}, {"type": "`+kind+`", "matches": "%`+kind+`", "policy": "reject"}`),
			buildQueues(", submit: {users: [ann]}")+"rules: [{users: [ann], queue: default}]")
	}
}

func TestEncodings(t *testing.T) {
	buildFile := func(encoding string) string {
		return `<?xml version="1.0" encoding="` + encoding + "\"?>\r\n" + buildFairXML("<queue name=\"default\"><weight>\r\n2\r\n</weight>\u961f\u5217</queue>")
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(buildFile("UTF-16"))
	require.NoError(t, err)
	gbk, err := simplifiedchinese.GBK.NewEncoder().String(buildFile("GBK"))
	require.NoError(t, err)
	for _, encoded := range []string{"\ufeff" + buildFile("utf-8"), utf16, gbk} {
		requireImport(t, encoded, `{queues: [{name: default, weight: 2}], rules: [{queue: "{user}"}]}`)
	}
}

func TestInvalidFilesAreRejected(t *testing.T) {
	largeText := strings.Repeat("x", 1<<20)
	var manyQueues strings.Builder
	for i := range 10_001 {
		fmt.Fprintf(&manyQueues, `<queue name="q%d"/>`, i)
	}
	for expected, text := range map[string]string{
		"in.xml: the file has no XML":                "queues: []",
		"in.xml:1: <project>: unexpected root":       "<project/>",
		"root.queues: the property is not set":       buildCapacityXML(),
		"in.xml:2: <queue>: this element is outside": "<allocations/>\n<queue/>",
		"in.xml:3: not valid XML":                    "<allocations>\n<queue name='a'>\n</allocations>",
		`in.xml:2: ` + capacityPrefix + `root.a.cap`: buildCapacityXML("root.queues=a", "root.a.capacity=33,3"),
		"${share} is not defined in this file":       buildCapacityXML("root.queues=a", "root.a.capacity=${share}"),
		"does a variable refer to itself":            buildCapacityXML("root.queues=${" + capacityPrefix + "root.queues}"),
		"must be RUNNING or STOPPED":                 buildCapacityXML("root.queues=a", "root.a.state=STOP"),
		"must be like u:ann:etl":                     buildCapacityXML("root.queues=a", "queue-mappings=ann:a"),
		"rejects specific users or groups": buildCapacityXML("root.queues=a", "queue-mappings-override.enable=true", "mapping-rule-format=json",
			`mapping-rule-json={"rules": [{"type": "user", "matches": "bob", "policy": "reject"}]}`),
		`root.a maxResources: "1,024 mb" must be`: buildFairXML(`<queue name="a"><maxResources>1,024 mb</maxResources></queue>`),
		`root.a weight: "NaN" must be`:            buildFairXML(`<queue name="a"><weight>NaN</weight></queue>`),
		"<queue>: the name attribute is missing":  buildFairXML(`<queue/>`),
		"queues are nested more than 16 deep":     buildFairXML(strings.Repeat(`<queue name="a">`, 17) + strings.Repeat("</queue>", 17)),
		"more than 10000 queues":                  buildFairXML(manyQueues.String()),
		"nested more than 64 deep":                strings.Repeat("<a>", 1000),
		"does a file include itself":              buildFairXML(`<include href="in.xml"/>`),
		"only a complete local XML file":          buildFairXML(`<include href="http://localhost/more.xml"/>`),
		"more.xml not found":                      buildFairXML(`<include href="more.xml"><fallback/></include>`),
		"expand by hand any entity":               `<!DOCTYPE a [<!ENTITY e SYSTEM "in.xml">]>` + buildFairXML("&e;"),
		"larger than the limit of 32 MiB":         `<!DOCTYPE a [<!ENTITY e "` + largeText + `">]>` + buildFairXML(strings.Repeat("&e;", 40)),
	} {
		_, err := loadXML(t, text)
		assert.ErrorContains(t, err, expected)
	}
}
