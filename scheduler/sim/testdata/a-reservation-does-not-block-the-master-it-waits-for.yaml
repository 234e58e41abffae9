about: A gang that needs the node of another app's master lets that app run its tasks, so that the master can end.
nodes:
  - {name: w, count: 2, resources: {cpu: 4, memory: 4GiB}}
events:
  - {at: 0s, submit: {app: job, master: {cpu: 1, memory: 1GiB}}}
  - {at: 1s, submit: {app: gang}}
  - {at: 1s, ask: {app: gang, key: k, total: 2, gang: true, resources: {cpu: 4, memory: 4GiB}}}
  - {at: 2s, ask: {app: job, key: k, total: 14, resources: {cpu: 1, memory: 1GiB}, runtime: 10s}}
until: 60s
expect:
  - {at: 22s, app: gang, running: 2}
