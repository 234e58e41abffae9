about: An ask for one container preempts an old single container, and not a new gang.
settings: {preemption_grace: 2s}
queues:
  - {name: lab}
  - {name: prod, guaranteed: 50%, preempt_after: 2s}
nodes:
  - {name: w, count: 4, resources: {cpu: 2, memory: 2GiB}}
events:
  - {at: 0s, submit: {app: single, queue: lab}}
  - {at: 0s, ask: {app: single, key: k, total: 1, resources: {cpu: 1, memory: 1GiB}}}
  - {at: 1s, submit: {app: gang, queue: lab}}
  - {at: 1s, ask: {app: gang, key: k, total: 7, resources: {cpu: 1, memory: 1GiB}, gang: true}}
  - {at: 5s, submit: {app: owed, queue: prod}}
  - {at: 5s, ask: {app: owed, key: k, total: 1, resources: {cpu: 1, memory: 1GiB}}}
until: 100s
expect:
  - {at: 100s, app: owed, running: 1}
  - {at: 100s, app: single, preempted: 1}
  - {at: 100s, preempted: 1}
