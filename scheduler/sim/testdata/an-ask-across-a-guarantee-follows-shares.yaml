about: A small guarantee does not let a large gang take another queue below its share.
settings: {preemption_grace: 2s}
queues:
  - {name: batch}
  - {name: prod, guaranteed: {cpu: 1}, preempt_after: 2s}
nodes:
  - {name: w, count: 2, resources: {cpu: 4, memory: 4GiB}}
events:
  - {at: 0s, submit: {app: hog, queue: batch}}
  - {at: 0s, ask: {app: hog, key: k, total: 8, resources: {cpu: 1, memory: 1GiB}}}
  - {at: 5s, submit: {app: gang, queue: prod}}
  - {at: 5s, ask: {app: gang, key: k, total: 6, resources: {cpu: 1, memory: 1GiB}, gang: true}}
until: 100s
expect:
  - {at: 100s, preempted: 0}
