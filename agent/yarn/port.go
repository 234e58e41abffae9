// Package yarn implements the NodeManager side of YARN on an agent: the port at which application
// masters start and stop containers, and the launcher that runs as each container's task.
//
// The port only relays calls to the leader. Only the launcher, which runs as the app's user, opens
// paths from a container launch context.
package yarn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/bobbin-sched/bobbin/agent/internal/nodenet"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/internal/hadoop/ipc"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// A Port serves ContainerManagementProtocol to application masters. It makes no decisions: the
// leader verifies every token and handles every call.
type Port struct {
	listener   net.Listener
	protection ipc.Protection
	address    string
	env        map[string]string
}

// Listen opens the port at options.Address. If it chooses a free port number, it saves the number
// in portFile.
func Listen(options Options, servers []identity.Member, portFile string) (*Port, error) {
	host, port, err := net.SplitHostPort(options.Address)
	if err != nil && options.Address != "" {
		return nil, fmt.Errorf("--yarn-address: %w; expected HOST:PORT, HOST: or :PORT", err)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		ip, err := nodenet.FindLocalIP(servers)
		if err != nil {
			return nil, fmt.Errorf("cannot determine the address at which application masters reach this node; set it with --yarn-address: %w", err)
		}
		host = ip.String()
	}
	listener, err := listenTCP(host, port, portFile)
	if err != nil {
		return nil, fmt.Errorf("--yarn-address: %w", err)
	}
	port = strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	p := &Port{listener: listener, protection: options.Protection, address: net.JoinHostPort(host, port)}
	p.env = map[string]string{"NM_HOST": host, "NM_PORT": port, "NM_HTTP_PORT": port}
	if home := findJavaHome(); home != "" {
		p.env["JAVA_HOME"] = home
	}
	maps.Copy(p.env, options.Env)
	return p, nil
}

func listenTCP(host, port, portFile string) (net.Listener, error) {
	// Listen on all interfaces if host is a name: it may resolve locally to a loopback address,
	// which application masters could not reach.
	if net.ParseIP(host) == nil {
		host = ""
	}
	if port != "" && port != "0" {
		return net.Listen("tcp", net.JoinHostPort(host, port))
	}
	// Reuse the saved port, because it is part of the node ID that application masters keep while
	// their containers run.
	if savedPort, err := os.ReadFile(portFile); err == nil {
		if listener, err := net.Listen("tcp", net.JoinHostPort(host, string(savedPort))); err == nil {
			return listener, nil
		}
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(portFile, []byte(strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)), 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// findJavaHome returns the agent's JAVA_HOME, or else the installation directory of the java on its
// PATH, or else "".
func findJavaHome() string {
	if home := os.Getenv("JAVA_HOME"); home != "" {
		return home
	}
	java, err := exec.LookPath("java")
	if err == nil {
		java, err = filepath.EvalSymlinks(java)
	}
	if err != nil {
		return ""
	}
	return filepath.Dir(filepath.Dir(java))
}

// AddLabels adds the labels that mark node as able to run YARN containers.
func (p *Port) AddLabels(node *spec.Node) {
	labels := map[string]string{}
	maps.Copy(labels, node.Labels)
	labels[hadoop.NodeLabel], labels[hadoop.AddressLabel] = "true", p.address
	node.Labels = labels
}

// BuildTaskEnv returns the environment variables that the node adds to task. It returns nil if p is
// nil or task is not a YARN container's launcher.
func (p *Port) BuildTaskEnv(task *spec.Task, maxUnpacked int64) map[string]string {
	if p == nil || task.Env[hadoop.LaunchContextEnv] == "" {
		return nil
	}
	env := maps.Clone(p.env)
	env[maxUnpackedEnv] = strconv.FormatInt(maxUnpacked, 10)
	return env
}

// Close closes the port.
func (p *Port) Close() { _ = p.listener.Close() }

// Serve accepts connections and relays their calls to leader until p is closed. Open connections
// are closed when ctx ends.
func (p *Port) Serve(ctx context.Context, leader api.YarnClient, log hclog.Logger) {
	logLimiter := rate.Sometimes{Interval: time.Second}
	for {
		conn, err := p.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			logLimiter.Do(func() { log.Error("cannot accept connections", "error", err) })
			time.Sleep(50 * time.Millisecond)
			continue
		}
		go func() {
			if err := ipc.Serve(ctx, conn, p.protection, relay{leader}); err != nil {
				logLimiter.Do(func() { log.Warn("rejected a YARN client", "from", conn.RemoteAddr(), "error", err) })
			}
		}()
	}
}
