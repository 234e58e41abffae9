// Peers benchmarks Bobbin against YuniKorn, Nomad and bare Raft, and checks the results against
// Bobbin's performance targets. It is a separate module, so that Bobbin does not depend on them.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
	"github.com/spf13/pflag"
)

const usage = `Benchmark Bobbin against other schedulers, and print the table of results.

  go run . --bobbin ../../bobbin --nomad-driver PATH --chart ../../docs/performance.svg
  go run . --bobbin ../../bobbin --rows fill,churn --runs 1
  go run . --chart ../../docs/performance.svg    # only draw the saved results

Rows: %s

`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := runRole(ctx, os.Args[1:])
	stop()
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "peers:", err)
		os.Exit(1)
	}
}

// roleEnv is set when this program starts itself as a YuniKorn or Raft child process.
const roleEnv = "PEERS_ROLE"

func runRole(ctx context.Context, args []string) error {
	switch os.Getenv(roleEnv) {
	case yunikornRole:
		return serveYuniKorn(ctx, args)
	case raftRole:
		return serveRaft(ctx, args)
	}
	return runComparison(ctx, args)
}

func runComparison(ctx context.Context, args []string) error {
	var c comparison
	flags := pflag.NewFlagSet("peers", pflag.ContinueOnError)
	flags.StringVar(&c.bobbinPath, "bobbin", "", "`path` of the bobbin binary to measure; without it, nothing is run")
	flags.StringVar(&c.nomadDriverPath, "nomad-driver", "", "`path` of the program that runs Nomad; without it, Nomad is skipped")
	flags.IntVar(&c.runs, "runs", 5, "number of samples for each median")
	flags.StringVar(&c.resultsPath, "results", "results.json", "`file` that stores the samples; rows that are not measured are unchanged")
	selectedRows := flags.StringSlice("rows", listRowIDs(), "the `rows` to measure")
	resume := flags.Bool("resume", false, "keep the existing samples of the selected rows, instead of discarding them")
	chart := flags.String("chart", "", "SVG `file` to draw")
	output := flags.StringP("output", "o", "text", "`text|json`, where text is a Markdown table")
	flags.Lookup("rows").DefValue = "all"
	flags.Usage = func() { fmt.Printf(usage+"%s", strings.Join(listRowIDs(), ", "), flags.FlagUsages()) }
	switch err := flags.Parse(args); {
	case err != nil:
		return err
	case flags.NArg() > 0:
		return fmt.Errorf("%q is not a flag; choose rows with --rows", flags.Arg(0))
	case c.runs < 1:
		return fmt.Errorf("--runs must be at least 1, not %d", c.runs)
	case *output != "text" && *output != "json":
		return fmt.Errorf("--output must be text or json, not %q", *output)
	}

	var err error
	if c.results, err = loadResults(c.resultsPath); err != nil {
		return err
	}
	if c.bobbinPath != "" {
		if err := c.selectRows(ctx, *selectedRows, *resume); err != nil {
			return err
		}
		err = c.runTrials(ctx) // print the partial results even on an error
	} else if len(c.results.Rows) == 0 {
		return fmt.Errorf("%s has no results; measure them with --bobbin PATH", c.resultsPath)
	}
	if *chart != "" {
		err = errors.Join(err, renameio.WriteFile(*chart, []byte(c.results.renderChart()), 0o644))
	}
	if *output == "json" {
		text, encodeErr := c.results.encode()
		fmt.Printf("%s", text)
		return errors.Join(err, encodeErr)
	}
	fmt.Print(c.results.renderTable())
	return err
}
