// Package monitoring embeds the Prometheus alerting rules that are shipped with a release, so that
// a local cluster evaluates the same rules. The Grafana dashboard is in this directory too.
package monitoring

import _ "embed" // for go:embed

// AlertRules is the content of alerts.yml.
//
//go:embed alerts.yml
var AlertRules string
