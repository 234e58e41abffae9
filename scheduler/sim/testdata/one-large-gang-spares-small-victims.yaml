about: Once a gang must be preempted anyway, the resources that it frees spare the single containers.
settings: {preemption_grace: 2s}
queues:
  - {name: lab}
  - {name: prod, guaranteed: 50%, preempt_after: 2s}
nodes:
  - {name: w, count: 4, resources: {cpu: 2, memory: 2GiB}}
events:
  - {at: 0s, submit: {app: gang, queue: lab}}
  - {at: 0s, ask: {app: gang, key: k, total: 6, resources: {cpu: 1, memory: 1GiB}, gang: true}}
  - {at: 1s, submit: {app: singles, queue: lab}}
  - {at: 1s, ask: {app: singles, key: k, total: 2, resources: {cpu: 1, memory: 1GiB}}}
  - {at: 5s, submit: {app: owed, queue: prod}}
  - {at: 5s, ask: {app: owed, key: k, total: 4, resources: {cpu: 1, memory: 1GiB}}}
until: 100s
expect:
  - {at: 100s, app: owed, running: 4}
  - {at: 100s, app: gang, preempted: 6}
  - {at: 100s, app: singles, preempted: 0}
