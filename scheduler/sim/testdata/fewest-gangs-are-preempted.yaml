about: One gang of six is preempted, and not two newer gangs of four.
settings: {preemption_grace: 2s}
queues:
  - {name: lab}
  - {name: prod, guaranteed: 50%, preempt_after: 2s}
nodes:
  - {name: w, count: 7, resources: {cpu: 2, memory: 2GiB}}
events:
  - {at: 0s, submit: {app: six, queue: lab}}
  - {at: 0s, ask: {app: six, key: k, total: 6, resources: {cpu: 1, memory: 1GiB}, gang: true}}
  - {at: 1s, submit: {app: four0, queue: lab}}
  - {at: 1s, ask: {app: four0, key: k, total: 4, resources: {cpu: 1, memory: 1GiB}, gang: true}}
  - {at: 2s, submit: {app: four1, queue: lab}}
  - {at: 2s, ask: {app: four1, key: k, total: 4, resources: {cpu: 1, memory: 1GiB}, gang: true}}
  - {at: 5s, submit: {app: owed, queue: prod}}
  - {at: 5s, ask: {app: owed, key: k, total: 6, resources: {cpu: 1, memory: 1GiB}}}
until: 100s
expect:
  - {at: 100s, app: owed, running: 6}
  - {at: 100s, app: six, preempted: 6}
  - {at: 100s, preempted: 6}
