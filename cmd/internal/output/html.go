package output

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/internal/console"
)

// An HTMLFile is the value of the --html flag: the path of the report to write, or "" for none. It
// implements pflag.Value.
type HTMLFile string

// AddHTMLFlag adds the --html flag to cmd, and stores its value in file.
func AddHTMLFlag(cmd *cobra.Command, file *HTMLFile) {
	cmd.Flags().Var(file, "html", "also write the result to this `file`, as a single-page HTML report with a timeline")
}

func (f *HTMLFile) String() string { return string(*f) }

// Type returns the placeholder shown in the flag's usage.
func (*HTMLFile) Type() string { return "file" }

// Set validates path during flag parsing, so that a bad one fails before a long run. It rejects a
// YAML or job log extension because, if the flag's value is omitted, the flag consumes the input file.
func (f *HTMLFile) Set(path string) error {
	if extension := filepath.Ext(path); extension == ".yaml" || extension == ".yml" {
		return errors.New("this YAML file would be overwritten; specify the report to write, such as report.html")
	}
	if extension := strings.ToLower(filepath.Ext(path)); extension == ".swf" || extension == ".gz" {
		return errors.New("this job log would be overwritten; specify the report to write, such as report.html")
	}
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return fmt.Errorf("there is no directory %s", filepath.Dir(path))
	}
	*f = HTMLFile(path)
	return nil
}

// WriteReport writes the result of buildReport to the file. It does nothing if the flag is not set.
func (f *HTMLFile) WriteReport(buildReport func() console.Report) error {
	if *f == "" {
		return nil
	}
	var html bytes.Buffer
	if err := buildReport().WriteHTML(&html); err != nil {
		return err
	}
	return os.WriteFile(string(*f), html.Bytes(), 0o666)
}

// FormatResult returns "passed" or "failed", the values of console.Report.Result.
func FormatResult(passed bool) string {
	if passed {
		return "passed"
	}
	return "failed"
}
