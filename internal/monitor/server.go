// Package monitor implements the optional HTTP endpoint on which a server or agent serves
// Prometheus metrics and health checks. It is unauthenticated, so it is read-only and never exposes
// the name of a user, app or node.
package monitor

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"
)

// These limits stop clients from exhausting the process's CPU time or file descriptors.
const (
	maxScrapes     = 4
	maxConnections = 256
)

// A Server serves /metrics, /livez and /readyz.
type Server struct {
	*prometheus.Registry
	httpServer     *http.Server
	readinessCheck atomic.Pointer[func() error]
}

// Open starts serving on address. If address is empty it does not listen, and the Server only
// accepts registrations. /readyz fails until SetReadinessCheck is called.
func Open(address, version string, logger hclog.Logger) (*Server, error) {
	s := &Server{Registry: prometheus.NewRegistry()}
	s.SetReadinessCheck(func() error { return errors.New("the process is starting") })
	errorLog := logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn})
	s.httpServer = &http.Server{
		Handler: s.newHandler(errorLog), ErrorLog: errorLog, MaxHeaderBytes: 16 << 10,
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
	}
	if address == "" {
		return s, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w; give --metrics-listen a free address of this machine, such as 127.0.0.1:7401", err)
	}
	s.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.RegisterSampler(func(samples Samples) { samples.Add(buildInfo, 1, version) })
	logger.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	go func() { _ = s.httpServer.Serve(netutil.LimitListener(listener, maxConnections)) }() // returns only after Close
	return s, nil
}

func (s *Server) newHandler(errorLog promhttp.Logger) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s, promhttp.HandlerOpts{ErrorLog: errorLog, MaxRequestsInFlight: maxScrapes}))
	// A server or agent exits on an unrecoverable error, so any process that responds is alive.
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := (*s.readinessCheck.Load())(); err != nil {
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

// SetReadinessCheck makes /readyz report the result of check. The text of its error is public.
func (s *Server) SetReadinessCheck(check func() error) { s.readinessCheck.Store(&check) }

// Close stops serving.
func (s *Server) Close() { _ = s.httpServer.Close() }
