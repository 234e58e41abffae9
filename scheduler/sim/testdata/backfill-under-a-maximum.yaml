about: Quota that is held for a gang is used by a job that ends before the gang's start, and the hold keeps no node from another queue.
queues:
  - {name: team, max: {cpu: 4}}
  - {name: other}
nodes:
  - {name: n0, resources: {cpu: 8, memory: 64GiB}}
events:
  - {at: 0s, submit: {app: first, queue: team}}
  - {at: 0s, ask: {app: first, key: k, total: 1, resources: {cpu: 2, memory: 1GiB}, runtime: 100s, time_limit: 100s}}
  - {at: 10s, submit: {app: gang, queue: team}}
  - {at: 10s, ask: {app: gang, key: k, total: 4, gang: true, resources: {cpu: 1, memory: 1GiB}}}
  - {at: 20s, submit: {app: stream, queue: team}}
  - {at: 20s, ask: {app: stream, key: k, total: 100, resources: {cpu: 1, memory: 1GiB}, runtime: 30s, time_limit: 30s}}
  - {at: 20s, submit: {app: neighbour, queue: other}}
  - {at: 20s, ask: {app: neighbour, key: k, total: 4, resources: {cpu: 1, memory: 1GiB}}}
until: 200s
expect:
  - {at: 20s, app: neighbour, running: 4}
  - {at: 100s, app: stream, completed: 4}
  - {at: 100s, app: gang, running: 4}
