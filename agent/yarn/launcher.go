package yarn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// maxUnpackedEnv passes the agent's --max-unpacked to the launcher.
const maxUnpackedEnv = "BOBBIN_YARN_MAX_UNPACKED"

// tokenFetchTimeout is how long the launcher of an application master waits for a leader to issue
// its token.
const tokenFetchTimeout = 10 * time.Minute

// Launch runs as the task of a YARN container. It localizes the container's resources, runs its
// command, copies its log files to stdout and stderr, and returns the command's exit status.
//
// Because the task does all this, it happens with the user's permissions and within the container's
// limits. The agent never opens a path that a user supplied.
func Launch(ctx context.Context, stdout, stderr io.Writer) (status int, _ error) {
	launchContext, err := hadoop.UnpackLaunchContext(os.Getenv(hadoop.LaunchContextEnv))
	if err != nil {
		return 0, fmt.Errorf("only an agent should run this command: %s holds no valid launch context: %w", hadoop.LaunchContextEnv, err)
	}
	maxUnpacked, err := strconv.ParseInt(os.Getenv(maxUnpackedEnv), 10, 64)
	if err != nil {
		return 0, errors.New("this node's agent was started without --yarn")
	}
	workDir, err := os.Getwd()
	if err != nil {
		return 0, err
	}
	// The agent retains a task's working directory after exit, so remove what should not be
	// retained: the tokens are secret, the logs have been copied, and the resources can be
	// localized again.
	privateDir, err := os.MkdirTemp("", "yarn-")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(privateDir) }()
	defer removeResources(workDir, launchContext.Resources)

	l := launcher{LaunchContext: launchContext, workDir: workDir, privateDir: privateDir}
	if err := l.prepareFiles(ctx); err != nil {
		return 0, err
	}
	if err := localizeResources(ctx, workDir, launchContext.Resources, maxUnpacked); err != nil {
		return 0, err
	}
	return l.runCommand(ctx, stdout, stderr)
}

// A launcher prepares and runs one container. privateDir is a temporary directory for its token
// file, script, logs and local directories.
type launcher struct {
	*hadoop.LaunchContext
	workDir, privateDir string
	// fixedEnv holds the environment variables that the launch context cannot override.
	fixedEnv map[string]string
}

func (l *launcher) privatePath(name string) string { return filepath.Join(l.privateDir, name) }

// prepareFiles creates the container's directories, token file and launch script.
func (l *launcher) prepareFiles(ctx context.Context) error {
	// Spark sets java.io.tmpdir to tmp in the working directory.
	for _, dir := range []string{l.privatePath("logs"), l.privatePath("local"), filepath.Join(l.workDir, "tmp")} {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
	}
	l.fixedEnv = map[string]string{
		hadoop.ContainerIDEnv: os.Getenv(hadoop.ContainerIDEnv), hadoop.TokenFileEnv: l.privatePath("tokens"),
		"LOG_DIRS": l.privatePath("logs"), "LOCAL_DIRS": l.privatePath("local"), "PWD": l.workDir,
	}
	for _, name := range []string{"NM_HOST", "NM_PORT", "NM_HTTP_PORT"} {
		l.fixedEnv[name] = os.Getenv(name)
	}
	credentials, err := hadoop.ParseCredentials(l.Tokens)
	if err != nil {
		return err
	}
	// Only an application master starts without a container ID.
	if l.fixedEnv[hadoop.ContainerIDEnv] == "" {
		if err := l.prepareMaster(ctx, credentials); err != nil {
			return fmt.Errorf("cannot fetch the master's token: %w", err)
		}
	}
	return errors.Join(os.WriteFile(l.privatePath("tokens"), credentials.Encode(), 0o600), os.WriteFile(l.privatePath("launch.sh"), l.buildScript(), 0o600))
}

// prepareMaster uses the master's certificate to fetch its token and container ID. Unless
// HADOOP_CONF_DIR is already set, it also writes a yarn-site.xml that lists the servers.
func (l *launcher) prepareMaster(ctx context.Context, credentials *hadoop.Credentials) error {
	_, config, err := client.FindConfig("")
	if err != nil {
		return err
	}
	cluster, err := client.Dial(config, client.Options{CallTimeout: tokenFetchTimeout})
	if err != nil {
		return err
	}
	defer cluster.Close()
	token, err := cluster.Yarn.GetToken(ctx, &api.GetTokenRequest{})
	if err != nil {
		return err
	}
	credentials.AddToken(&hadoop.Token{Identifier: token.Identifier, Password: token.Password, Kind: hadoop.MasterTokenKind})
	l.fixedEnv[hadoop.ContainerIDEnv] = token.Container
	if _, isSet := l.Env[hadoop.ConfigEnv]; isSet || os.Getenv(hadoop.ConfigEnv) != "" {
		return nil
	}
	l.fixedEnv[hadoop.ConfigEnv] = l.privatePath("conf")
	if err := os.Mkdir(l.privatePath("conf"), 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(l.privatePath("conf"), hadoop.SiteFile), hadoop.FormatSiteXML(token.Servers), 0o600)
}

// runCommand runs the launch script and returns its exit code, or 128 plus the number of the signal
// that killed it.
func (l *launcher) runCommand(ctx context.Context, stdout, stderr io.Writer) (int, error) {
	// The agent signals every process of a task, so the launcher need not forward signals. It
	// catches them so that it outlives the command and copies the end of the logs.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT)
	if err := errors.Join(ctx.Err(), os.Unsetenv(hadoop.LaunchContextEnv), os.Unsetenv(maxUnpackedEnv)); err != nil {
		return 0, err
	}
	cmd := exec.Command("/bin/bash", l.privatePath("launch.sh"))
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	if ctx.Err() != nil { // the signal arrived before the command started
		_ = cmd.Process.Signal(syscall.SIGTERM)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	if err := followLogs(l.privatePath("logs"), stdout, stderr, exited); cmd.ProcessState == nil {
		return 0, err
	}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
