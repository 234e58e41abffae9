about: A master starts on a cluster whose memory is full, and takes a task instead of another master.
settings: {preemption_grace: 2s}
queues:
  - {name: batch}
  - {name: prod, queues: [{name: jobs}], guaranteed: 50%, preempt_after: 2s}
nodes:
  - {name: n0, resources: {cpu: 8, memory: 9GiB}}
events:
  - {at: 0s, submit: {app: hog, queue: batch, master: {cpu: 1, memory: 1GiB}}}
  - {at: 0s, ask: {app: hog, key: k, total: 2, resources: {cpu: 1, memory: 4GiB}}}
  - {at: 5s, submit: {app: job, queue: prod.jobs, master: {cpu: 1, memory: 1GiB}}}
  - {at: 5s, ask: {app: job, key: k, total: 1, resources: {cpu: 1, memory: 1GiB}}}
until: 100s
expect:
  - {at: 100s, app: job, running: 2}
  - {at: 100s, app: hog, key: k, preempted: 1}
  - {at: 100s, preempted: 1}
