package monitor

import (
	"iter"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// A Metric describes a value that is computed at scrape time, and so has no cost between scrapes.
type Metric struct {
	desc      *prometheus.Desc
	valueType prometheus.ValueType
}

// NewGauge returns a metric whose value can increase and decrease.
func NewGauge(name, help string, labels ...string) Metric {
	return Metric{prometheus.NewDesc(name, help, labels, nil), prometheus.GaugeValue}
}

// NewCounter returns a metric whose value only increases.
func NewCounter(name, help string, labels ...string) Metric {
	return Metric{prometheus.NewDesc(name, help, labels, nil), prometheus.CounterValue}
}

// Samples collects the values of one scrape.
type Samples chan<- prometheus.Metric

// Add records value for the series of m that has the given label values.
func (s Samples) Add(m Metric, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(m.desc, m.valueType, value, labels...)
}

// AddBool records 1 if condition is true, and otherwise 0.
func (s Samples) AddBool(m Metric, condition bool, labels ...string) {
	var value float64
	if condition {
		value = 1
	}
	s.Add(m, value, labels...)
}

// AddResources records one series for each resource, in cores, bytes or units. The resource's name is
// the value of m's first label.
func (s Samples) AddResources(m Metric, amounts iter.Seq2[string, int64], labels ...string) {
	for name, amount := range amounts {
		value := float64(amount)
		if name == resource.CPU {
			value /= 1000 // millicores to cores
		}
		s.Add(m, value, append([]string{name}, labels...)...)
	}
}

// RegisterSampler registers collect to be called at each scrape.
func (s *Server) RegisterSampler(collect func(Samples)) { s.MustRegister(sampler(collect)) }

// A sampler adapts a function to prometheus.Collector.
type sampler func(Samples)

// Describe sends no descriptors, which makes the collector unchecked, because a server's set of
// metrics depends on whether it is the leader.
func (sampler) Describe(chan<- *prometheus.Desc)           {}
func (s sampler) Collect(metrics chan<- prometheus.Metric) { s(metrics) }

var (
	buildInfo         = NewGauge("bobbin_build_info", "Always 1, labeled with the program's version.", "version")
	certificateExpiry = NewGauge("bobbin_certificate_expiry_timestamp_seconds", "The expiry time of this process's certificate, and of the certificate authority's.", "certificate")
)

// RegisterCertificateExpiry registers metrics for the expiry times of renewer's certificate and of
// the root certificate.
func (s *Server) RegisterCertificateExpiry(renewer *identity.Renewer) {
	s.RegisterSampler(func(samples Samples) {
		samples.Add(certificateExpiry, float64(renewer.Certificate().NotAfter.Unix()), "own")
		if authority, err := renewer.CACertificate(); err == nil {
			samples.Add(certificateExpiry, float64(authority.NotAfter.Unix()), "authority")
		}
	})
}
