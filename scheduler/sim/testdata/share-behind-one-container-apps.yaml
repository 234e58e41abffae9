about: A queue with no guarantee gets its weighted share although each container of the other queue belongs to a different app.
settings: {preemption_grace: 2s}
queues:
  - {name: a, preempt_after: 2s}
  - {name: b, preempt_after: 2s}
nodes:
  - {name: w, count: 1, resources: {cpu: 4, memory: 4GiB}}
events:
  - {at: 0s, submit: {app: a0, queue: a}}
  - {at: 0s, ask: {app: a0, key: k, total: 1, resources: {cpu: 1, memory: 1GiB}}}
  - {at: 0s, submit: {app: a1, queue: a}}
  - {at: 0s, ask: {app: a1, key: k, total: 1, resources: {cpu: 1, memory: 1GiB}}}
  - {at: 0s, submit: {app: a2, queue: a}}
  - {at: 0s, ask: {app: a2, key: k, total: 1, resources: {cpu: 1, memory: 1GiB}}}
  - {at: 0s, submit: {app: a3, queue: a}}
  - {at: 0s, ask: {app: a3, key: k, total: 1, resources: {cpu: 1, memory: 1GiB}}}
  - {at: 5s, submit: {app: late, queue: b}}
  - {at: 5s, ask: {app: late, key: k, total: 4, resources: {cpu: 1, memory: 1GiB}}}
until: 100s
expect:
  - {at: 100s, app: late, running: 2}
  - {at: 100s, preempted: 2}
