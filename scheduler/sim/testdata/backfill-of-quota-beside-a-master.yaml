about: A master has no deadline, but held quota still goes to a job that ends before the other blockers do.
queues:
  - {name: default, max: {cpu: 12}}
nodes:
  - {name: w, count: 6, resources: {cpu: 4, memory: 4GiB}}
events:
  - {at: 0s, submit: {app: running, master: {cpu: 1, memory: 1GiB}}}
  - {at: 0s, ask: {app: running, total: 1, resources: {cpu: 4, memory: 4GiB}, runtime: 100s, time_limit: 100s}}
  - {at: 10s, submit: {app: gang}}
  - {at: 10s, ask: {app: gang, total: 3, gang: true, resources: {cpu: 4, memory: 4GiB}, runtime: 50s}}
  - {at: 30s, submit: {app: long}}
  - {at: 30s, ask: {app: long, total: 1, resources: {cpu: 2, memory: 2GiB}, runtime: 71s, time_limit: 71s}}
  - {at: 30s, submit: {app: short}}
  - {at: 30s, ask: {app: short, total: 1, resources: {cpu: 2, memory: 2GiB}, runtime: 70s, time_limit: 70s}}
until: 200s
expect:
  - {at: 30s, app: short, running: 1}
  - {at: 100s, app: gang, running: 3}
  - {at: 100s, app: long, granted: 0}
