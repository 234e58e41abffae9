package clustercmd

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/credentials"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/deploy"
)

func newInitCommand() *cobra.Command {
	var flags clusterSpecFlags
	cmd := &cobra.Command{
		Use:   "init --dir DIR --server NAME=HOST:PORT... [--agent NAME...]",
		Short: "Generate the certificates and configuration files of a new cluster",
		Long: `Create a new cluster's certificate authority (CA), a data directory for each of its
1, 3 or 5 servers, and a configuration file for each agent and for an administrator.

No process is started and no file is overwritten. The CA key stays in DIR, where
"bobbin cluster issue" uses it. A running cluster can enroll more agents and users
without that key: see "bobbin node add" and "bobbin user add".`,
		Example: `  bobbin cluster init --dir prod \
    --server s1=10.0.0.1:7400 --server s2=10.0.0.2:7400 --server s3=10.0.0.3:7400 \
    --agent n1 --agent n2`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			directory, clusterSpec, err := flags.parse()
			if err != nil {
				return err
			}
			if err := directory.Init(clusterSpec); err != nil {
				return err
			}
			result := newClusterFilesReport(directory, clusterSpec)
			return output.Print(cmd, result, result.printNextSteps)
		},
	}
	flags.register(cmd.Flags())
	return output.AddFormatFlag(cmd)
}

// clusterSpecFlags holds the flags that init and restore share: a new cluster's output directory
// and its members.
type clusterSpecFlags struct {
	directory   string
	servers     []string // NAME=HOST:PORT
	clusterSpec deploy.ClusterSpec
}

func (f *clusterSpecFlags) register(flagSet *pflag.FlagSet) {
	flagSet.StringVar(&f.directory, "dir", "", "output `directory`")
	flagSet.StringSliceVar(&f.servers, "server", nil, "a server, as `NAME=HOST:PORT`; specify 1, 3 or 5")
	flagSet.StringSliceVar(&f.clusterSpec.Agents, "agent", nil, "a node's `name`; repeatable")
	flagSet.StringVar(&f.clusterSpec.Admin, "admin", "admin", "the administrator's `name`")
	flagSet.BoolVar(&f.clusterSpec.Yarn, "yarn", false, "enable the YARN protocol on the servers and agents")
}

func (f *clusterSpecFlags) parse() (deploy.ClusterDirectory, deploy.ClusterSpec, error) {
	clusterSpec := f.clusterSpec
	if f.directory == "" {
		return "", clusterSpec, errors.New("specify the output directory with --dir")
	}
	for _, text := range f.servers {
		server, err := deploy.ParseServer(text)
		if err != nil {
			return "", clusterSpec, err
		}
		clusterSpec.Servers = append(clusterSpec.Servers, server)
	}
	// The commands that printNextSteps prints must work from any working directory.
	absolutePath, err := filepath.Abs(f.directory)
	return deploy.ClusterDirectory(absolutePath), clusterSpec, err
}

// A clusterFilesReport lists the files that init or restore wrote.
type clusterFilesReport struct {
	AuthorityFile string                   `json:"authority"`
	ClientFile    string                   `json:"client"`
	Servers       []credentials.IssuedFile `json:"servers"`
	Agents        []credentials.IssuedFile `json:"agents"`
}

func newClusterFilesReport(directory deploy.ClusterDirectory, clusterSpec deploy.ClusterSpec) clusterFilesReport {
	report := clusterFilesReport{AuthorityFile: directory.AuthorityFile(), ClientFile: directory.ClientFile(), Agents: []credentials.IssuedFile{}}
	for _, server := range clusterSpec.Servers {
		report.Servers = append(report.Servers, credentials.IssuedFile{Name: server.Name, Address: server.Address, Path: directory.Dir(server.Name)})
	}
	for _, nodeName := range clusterSpec.Agents {
		report.Agents = append(report.Agents, credentials.IssuedFile{Name: nodeName, Path: directory.AgentFile(nodeName)})
	}
	return report
}

func (r clusterFilesReport) printNextSteps(w io.Writer) error {
	var text strings.Builder
	text.WriteString("Move each server's data directory to its machine, and run there:\n")
	for _, server := range r.Servers {
		fmt.Fprintf(&text, "  bobbin server --dir %s  # at %s\n", shellescape.Quote(server.Path), server.Address)
	}
	if len(r.Agents) > 0 {
		text.WriteString("\nCopy each agent's configuration file to its machine, and run there, as root or with a --dir that you own:\n")
		for _, agentFile := range r.Agents {
			fmt.Fprintf(&text, "  %s\n", credentials.FormatAgentCommand(agentFile.Name, agentFile.Path))
		}
	}
	text.WriteString("\nOr, with the Debian package, put them at /var/lib/bobbin/server and /etc/bobbin/agent.yaml:\n  systemctl enable --now bobbin-server bobbin-agent\n")
	fmt.Fprintf(&text, "\nThen, as the administrator:\n  export %s=%s\n  bobbin status\n", client.ConfigEnv, shellescape.Quote(r.ClientFile))
	fmt.Fprintf(&text, "\nStore %s securely, and not on the cluster's machines.\nOnce the cluster is running, `bobbin node add` and `bobbin user add` do not need it.\n", r.AuthorityFile)
	_, err := io.WriteString(w, output.EscapeControl(text.String()))
	return err
}
