about: >
  A container is stopped at the time limit of its ask or of its queue, and is not replaced. One
  whose runtime equals its limit completes.
queues:
  - {name: default}
  - {name: short, default_time_limit: 20s, max_time_limit: 1m}
  - {name: capped, max_time_limit: 40s}
nodes:
  - {name: w, count: 2, resources: {cpu: 4, memory: 4GiB}}
x-size: &one {cpu: 1, memory: 1GiB}
events:
  - {submit: {app: a}}
  - {ask: {app: a, key: exact, resources: *one, runtime: 30s, time_limit: 30s}}
  - {ask: {app: a, key: overrun, total: 2, resources: *one, runtime: 30001ms, time_limit: 30s}}
  - {ask: {app: a, key: service, resources: *one}}
  - {submit: {app: b, queue: short}}
  - {ask: {app: b, key: default, resources: *one}}
  - {ask: {app: b, key: refused, resources: *one, time_limit: 61s}}
  - {submit: {app: c, queue: capped, master: *one}}
  - {ask: {app: c, resources: *one, runtime: 1h}}
expect:
  - {at: 19999ms, running: 7, expired: 0}
  - {at: 20s, key: default, running: 0, expired: 1}
  - {at: 29999ms, app: a, running: 4}
  - {at: 30s, key: exact, completed: 1, expired: 0}
  - {at: 30s, key: overrun, completed: 0, expired: 2}
  - {at: 40s, app: c, running: 0, expired: 1, completed: 1}
  - {at: 1h, key: refused, granted: 0}
  - {at: 1h, granted: 7, running: 1}
