package queuecmd

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/queuefile"
	"github.com/bobbin-sched/bobbin/scheduler/queueimport"
)

type importReport struct {
	Scheduler string             `json:"scheduler"`
	FileText  string             `json:"file"`
	Queues    []string           `json:"queues"`
	RuleCount int                `json:"rules"`
	Notes     []queueimport.Note `json:"notes"`
}

func newImportCommand() *cobra.Command {
	return output.AddFormatFlag(&cobra.Command{
		Use:   "import XML",
		Short: "Convert YARN's capacity-scheduler.xml or fair-scheduler.xml to a queue file",
		Long: `Print a queue file to standard output. Each setting that is not converted, or that
will behave differently, is listed on standard error. A user whom YARN's ACLs exclude
from a queue is also excluded in the result. The command needs no cluster.`,
		Example: `  bobbin queue import capacity-scheduler.xml > queues.yaml
  bobbin queue import -o json fair-scheduler.xml | jq '.notes[] | select(.kind == "access")'`,
		Args:              cmdutil.RequireNamedArgs,
		ValidArgsFunction: cmdutil.CompleteFileArg("xml"),
		RunE: func(cmd *cobra.Command, args []string) error {
			imported, err := queueimport.Load(args[0])
			if err != nil {
				return err
			}
			text, err := queuefile.Format(imported.Config)
			if err != nil {
				return err
			}
			// A valid configuration can still exceed the size limit of a queue file.
			if _, err := queuefile.Parse("the queue file from "+args[0], text); err != nil {
				return err
			}
			result := importReport{
				Scheduler: imported.Scheduler, FileText: string(text), Queues: listQueuePaths(spec.Root, imported.Config.Queues),
				RuleCount: len(imported.Config.Rules), Notes: output.EmptyIfNil(imported.Notes),
			}
			return output.Print(cmd, result, func(w io.Writer) error {
				if _, err := w.Write(text); err != nil {
					return err
				}
				return result.printNotes(cmd.ErrOrStderr())
			})
		},
	})
}

var noteHeadings = map[queueimport.Kind]string{
	queueimport.Access:  "Access",
	queueimport.Changed: "Behaves differently",
	queueimport.Dropped: "Not carried over",
	queueimport.Ignored: "Has no effect in YARN either",
}

// printNotes groups the notes by kind and text. For each group it prints the locations of the
// settings, and then the text once.
func (r importReport) printNotes(w io.Writer) error {
	type noteGroup struct {
		kind queueimport.Kind
		text string
	}
	var groups []noteGroup
	locations := map[noteGroup][]string{}
	for _, note := range r.Notes {
		group := noteGroup{note.Kind, note.Text}
		if locations[group] == nil {
			groups = append(groups, group)
		}
		locations[group] = append(locations[group], output.ToSingleLine(note.Location()))
	}
	buffer := bufio.NewWriter(w)
	for i, group := range groups {
		if i == 0 || groups[i-1].kind != group.kind {
			fmt.Fprintf(buffer, "\n%s:\n", noteHeadings[group.kind])
		}
		fmt.Fprintf(buffer, "  %s\n      %s\n",
			output.EscapeControl(strings.Join(locations[group], "\n  ")), output.EscapeControl(output.ToSingleLine(group.text)))
	}
	fmt.Fprintf(buffer, "\nImported %s and %s, with %s.\n",
		spec.FormatCount(len(r.Queues), "queue"), spec.FormatCount(r.RuleCount, "rule"), spec.FormatCount(len(r.Notes), "note"))
	return buffer.Flush()
}
