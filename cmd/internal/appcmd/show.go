package appcmd

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// maxTableRows limits the asks and the containers in text format. JSON lists all of them.
	maxTableRows = 50
	// maxLastLineLength limits the task output that is quoted in an incident's row.
	maxLastLineLength = 160
)

// An appDetailReport is the result of "app show". GrantedMs, SinceMs and DeadlineMs are on the
// cluster clock, whose current value is NowMs. All other times and durations are real.
type appDetailReport struct {
	appReport
	NowMs          int64              `json:"now_ms"`
	Asks           []askReport        `json:"asks"`
	LiveContainers []containerReport  `json:"live_containers"`
	IdleContainers uint64             `json:"idle_containers"`
	LongestIdleMs  int64              `json:"longest_idle_ms"`
	Incidents      []incidentReport   `json:"incidents"`
	WaitingFor     []dependencyReport `json:"waiting_for"`
}

type askReport struct {
	Key                 string              `json:"key"`
	Total               uint64              `json:"total"`
	Granted             uint64              `json:"granted"`
	Pending             uint64              `json:"pending"`
	Resources           output.Resources    `json:"resources"`
	Priority            int32               `json:"priority"`
	Gang                bool                `json:"gang"`
	TimeLimitMs         int64               `json:"time_limit_ms"` // 0 if none
	Reservations        []reservationReport `json:"reservations"`
	ReReservations      uint64              `json:"re_reservations"`
	MissedOpportunities uint64              `json:"missed_opportunities"`
}

type reservationReport struct {
	Node       string    `json:"node"`
	Preempting bool      `json:"preempting"`
	SinceMs    int64     `json:"since_ms"`
	Since      time.Time `json:"since,omitzero"`
	ElapsedMs  int64     `json:"elapsed_ms"`
}

type containerReport struct {
	ID        uint64                  `json:"id"`
	Key       string                  `json:"key"`
	Node      string                  `json:"node"`
	Resources output.Resources        `json:"resources"`
	Busy      bool                    `json:"busy"`
	Task      string                  `json:"task"`
	GrantedMs int64                   `json:"granted_ms"`
	SinceMs   int64                   `json:"since_ms"`
	Granted   time.Time               `json:"granted,omitzero"`
	Since     time.Time               `json:"since,omitzero"` // when its last task started or ended
	ElapsedMs int64                   `json:"elapsed_ms"`     // since then
	Notice    *preemptionNoticeReport `json:"notice"`
	TimeLimit *timeLimitReport        `json:"time_limit"`
}

type preemptionNoticeReport struct {
	DeadlineMs int64 `json:"deadline_ms"`
}

type timeLimitReport struct {
	LimitMs     int64 `json:"limit_ms"`
	DeadlineMs  int64 `json:"deadline_ms"`
	RemainingMs int64 `json:"remaining_ms"`
	HasNotice   bool  `json:"has_notice"`
}

// An incidentReport describes a task failure, or a container's loss, preemption or expiry.
type incidentReport struct {
	Container  uint64 `json:"container"`
	Node       string `json:"node"`
	Task       string `json:"task"`
	Outcome    string `json:"outcome"`
	ExitCode   int32  `json:"exit_code"`
	Signal     int32  `json:"signal"`
	Message    string `json:"message"`
	LastOutput string `json:"last_output"`
}

func newShowCommand() *cobra.Command {
	return withAppArg(&cobra.Command{
		Use:   "show APP",
		Short: "Describe an app: its resource requests (asks), reservations, containers and failures",
		Example: `  bobbin app show app-17
  bobbin app show -o json app-17 | jq '.asks[].reservations'`,
	}, func(cmd *cobra.Command, c *client.Client, appID uint64) error {
		containers, err := client.Collect(c.ListContainers(cmd.Context(), appID))
		if err != nil {
			return err
		}
		detail, err := c.Apps.Get(cmd.Context(), &api.GetAppRequest{App: appID})
		if err != nil {
			return err
		}
		result := newAppDetailReport(detail, containers)
		return output.Print(cmd, result, result.printText)
	})
}

func newAppDetailReport(detail *api.AppDetail, containers []*api.Container) appDetailReport {
	return appDetailReport{
		appReport: newAppReport(detail.Info), NowMs: detail.NowMs,
		Asks:           output.MapSlice(detail.Asks, func(ask *api.AskInfo) askReport { return newAskReport(ask, detail.NowMs) }),
		LiveContainers: output.MapSlice(containers, func(container *api.Container) containerReport { return newContainerReport(container, detail.NowMs) }),
		IdleContainers: detail.Idle, LongestIdleMs: detail.LongestIdleMs, Incidents: output.MapSlice(detail.Incidents, newIncidentReport),
		WaitingFor: output.MapSlice(detail.Dependencies, newDependencyReport),
	}
}

func newAskReport(ask *api.AskInfo, nowMs int64) askReport {
	return askReport{
		Key: ask.Key, Total: ask.Total, Granted: ask.Granted, Pending: ask.Total - min(ask.Total, ask.Granted),
		Resources: output.ToResources(ask.Resources), Priority: ask.Priority, Gang: ask.Gang, TimeLimitMs: ask.TimeLimitMs,
		Reservations: output.MapSlice(ask.Reservations, func(reservation *api.Reservation) reservationReport {
			return reservationReport{reservation.Node, reservation.Preempting, reservation.SinceMs, toTime(reservation.SinceUnixMs), reservation.ComputeElapsedMs(nowMs)}
		}),
		ReReservations: ask.ReReservations, MissedOpportunities: ask.MissedOpportunities,
	}
}

func newContainerReport(container *api.Container, nowMs int64) containerReport {
	report := containerReport{
		ID: container.Id, Key: container.Key, Node: container.Node, Resources: output.ToResources(container.Resources),
		Busy: container.Busy, Task: container.Task, GrantedMs: container.GrantedMs, SinceMs: container.SinceMs,
		Granted: toTime(container.GrantedUnixMs), Since: toTime(container.SinceUnixMs), ElapsedMs: container.ComputeElapsedMs(nowMs),
	}
	if container.Notice != nil && !container.Notice.Withdrawn {
		report.Notice = &preemptionNoticeReport{container.Notice.DeadlineMs}
	}
	if deadlineMs := container.DeadlineMs; deadlineMs != 0 {
		report.TimeLimit = &timeLimitReport{deadlineMs - container.GrantedMs, deadlineMs, max(deadlineMs-nowMs, 0), container.HasTimeLimitNotice}
	}
	return report
}

func newIncidentReport(incident *api.Incident) incidentReport {
	exit := incident.Report.Exit
	return incidentReport{
		Container: incident.Report.Container, Node: incident.Node, Task: incident.Report.Task, Outcome: incident.Outcome().Label(),
		ExitCode: exit.GetCode(), Signal: exit.GetSignal(), Message: incident.Cause(), LastOutput: string(exit.GetLastOutput()),
	}
}

func (r appDetailReport) printText(w io.Writer) error {
	table := output.NewTable(w)
	table.AddRow("App:", r.ID)
	table.AddRow("Name:", r.Name)
	if r.Kind != "" {
		table.AddRow("Kind:", r.Kind)
	}
	if r.TrackingURL != "" {
		table.AddRow("Tracking URL:", r.TrackingURL)
	}
	table.AddRow("State:", r.formatState())
	table.AddRow("User:", r.User)
	table.AddRow("Queue:", fmt.Sprintf("%s, at priority %d", r.Queue, r.Priority))
	table.AddRow("Submitted:", r.Submitted.Local().Format(time.RFC3339))
	table.AddRow("Time:", output.FormatDuration(r.ElapsedMs))
	if r.Attempts > 0 {
		table.AddRow("Master:", r.formatMasterAttempts())
	}
	table.AddRow("Containers:", fmt.Sprintf("%d live, %d pending", r.Containers, r.Pending))
	if r.IdleContainers > 0 {
		table.AddRow("Idle:", fmt.Sprintf("%d of them, for up to %s", r.IdleContainers, output.FormatDuration(r.LongestIdleMs)))
	}
	table.AddRow("Used:", r.Used.String())
	table.AddRow("Reserved:", r.Reserved.String())
	table.AddRow("So far:", r.Counters.String())
	addDependencySection(table, r.WaitingFor)
	r.addAskSection(table)
	r.addContainerSection(table)
	r.addIncidentSection(table)
	return table.Flush()
}

func (r appDetailReport) addAskSection(table *output.Table) {
	table.StartSection("ASK", "EACH", "PRIORITY", "TOTAL", "GRANTED", "PENDING", "RE-RESERVATIONS", "MISSED", "RESERVED ON")
	isPending := func(ask askReport) bool { return ask.Pending > 0 }
	addTruncatedRows(table, r.Asks, isPending, func(ask askReport) {
		containerSize := ask.Resources.String()
		if ask.Gang {
			containerSize += ", as a gang"
		}
		if ask.TimeLimitMs != 0 {
			containerSize += ", for up to " + spec.FormatDuration(ask.TimeLimitMs)
		}
		reservations := output.MapSlice(ask.Reservations, func(reservation reservationReport) string {
			text := reservation.Node + " for " + output.FormatDuration(reservation.ElapsedMs)
			if reservation.Preempting {
				text += " (preempting)"
			}
			return text
		})
		table.AddRow(ask.Key, containerSize, fmt.Sprint(ask.Priority), fmt.Sprint(ask.Total), fmt.Sprint(ask.Granted), fmt.Sprint(ask.Pending),
			fmt.Sprint(ask.ReReservations), fmt.Sprint(ask.MissedOpportunities), strings.Join(reservations, ", "))
	})
}

func (r appDetailReport) addContainerSection(table *output.Table) {
	table.StartSection("CONTAINER", "ASK", "NODE", "SIZE", "TASK", "STATE", "NOTICE")
	hasNoticeOrIsIdle := func(container containerReport) bool { return container.Notice != nil || !container.Busy }
	addTruncatedRows(table, r.LiveContainers, hasNoticeOrIsIdle, func(container containerReport) {
		state, notices := "idle", []string{}
		if container.Busy {
			state = "running"
		}
		if container.Notice != nil {
			notices = append(notices, "preempted in "+output.FormatDuration(container.Notice.DeadlineMs-r.NowMs))
		}
		if container.TimeLimit != nil {
			notices = append(notices, "time limit in "+output.FormatDuration(container.TimeLimit.RemainingMs))
		}
		table.AddRow(fmt.Sprint(container.ID), container.Key, container.Node, container.Resources.String(), container.Task,
			state+" for "+output.FormatDuration(container.ElapsedMs), strings.Join(notices, ", "))
	})
}

func (r appDetailReport) addIncidentSection(table *output.Table) {
	table.StartSection("INCIDENT", "CONTAINER", "NODE", "TASK", "CAUSE")
	for _, incident := range r.Incidents {
		cause := incident.Message
		if lastOutput := strings.TrimSpace(incident.LastOutput); lastOutput != "" {
			lastLine := lastOutput[strings.LastIndexByte(lastOutput, '\n')+1:]
			cause += "; its last line: " + spec.Truncate(lastLine, maxLastLineLength)
		}
		table.AddRow(incident.Outcome, fmt.Sprint(incident.Container), incident.Node, incident.Task, cause)
	}
}

// addTruncatedRows calls addRow for up to maxTableRows items, starting with those for which
// hasPriority is true. If it omits any items, it adds a row with their count.
func addTruncatedRows[T any](table *output.Table, items []T, hasPriority func(T) bool, addRow func(T)) {
	sortKey := map[bool]int{true: 0, false: 1}
	items = slices.SortedStableFunc(slices.Values(items), func(a, b T) int { return cmp.Compare(sortKey[hasPriority(a)], sortKey[hasPriority(b)]) })
	for _, item := range items[:min(len(items), maxTableRows)] {
		addRow(item)
	}
	if len(items) > maxTableRows {
		table.AddRow(fmt.Sprintf("… and %d more, which -o json lists", len(items)-maxTableRows))
	}
}
