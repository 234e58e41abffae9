package queueimport

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLifetimesBecomeTimeLimits(t *testing.T) {
	requireImport(t, buildNeutralCapacityXML("root.queues=a,b,c,d,e", "root.a.capacity=1w", "root.b.capacity=1w", "root.c.capacity=1w", "root.d.capacity=1w", "root.e.capacity=1w",
		"root.maximum-application-lifetime=7200", "root.default-application-lifetime=3600", "root.a.maximum-application-lifetime=-1",
		"root.b.maximum-application-lifetime=60", "root.c.maximum-application-lifetime=0", "root.d.default-application-lifetime=0",
		"root.e.maximum-application-lifetime=9223372036854775807",
	), leafAnchor+`queues:
  - {name: a, guaranteed: 20%, default_time_limit: 1h, max_time_limit: 2h, <<: *leaf}
  - {name: b, guaranteed: 20%, max_time_limit: 1m, <<: *leaf}
  - {name: c, guaranteed: 20%, <<: *leaf}
  - {name: d, guaranteed: 20%, max_time_limit: 2h, <<: *leaf}
  - {name: e, guaranteed: 20%, default_time_limit: 1h, <<: *leaf}`,
		"changed root.maximum-application-lifetime: Converted to max_time_limit", "ignored root.default-application-lifetime: In YARN, a queue with no maximum",
		"dropped root.e.maximum-application-lifetime")

	requireImport(t, buildNeutralCapacityXML("root.queues=p", "root.p.capacity=1w", "root.p.queues=a,b", "root.p.a.capacity=1w", "root.p.b.capacity=1w",
		"root.p.maximum-application-lifetime=600", "root.p.default-application-lifetime=60", "root.p.b.maximum-application-lifetime=0",
	), leafAnchor+`queues:
  - name: p
    guaranteed: 100%
    default_time_limit: 1m
    max_time_limit: 10m
    queues:
      - {name: a, guaranteed: 50%, <<: *leaf}
      - {name: b, guaranteed: 50%, default_time_limit: none, max_time_limit: none, <<: *leaf}`)
}

func TestInvalidLifetimesFailImport(t *testing.T) {
	for value, expected := range map[string]string{"61": "at most the queue's maximum-application-lifetime", "1.5": "a whole number of seconds", "1h": "a plain number"} {
		_, err := loadXML(t, buildCapacityXML("root.queues=a", "root.a.maximum-application-lifetime=60", "root.a.default-application-lifetime="+value))
		require.ErrorContains(t, err, expected)
	}
}
