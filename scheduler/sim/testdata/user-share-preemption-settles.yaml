about: Preemption gives users the split that user_share orders, although one of them needs little, and then stops while tasks turn over.
queues: [{name: default, order: fifo, user_share: 10%, preempt_after: 1s}]
settings: {preemption_grace: 1s}
nodes:
  - {name: w, count: 3, resources: {cpu: 6, memory: 6GiB}}
events:
  - {at: 0s, submit: {app: first, user: u1}}
  - {at: 0s, ask: {app: first, total: 1000, resources: {cpu: 1, memory: 1GiB}, runtime: 70s}}
  - {at: 5s, submit: {app: second, user: u2}}
  - {at: 5s, ask: {app: second, total: 1000, resources: {cpu: 1, memory: 1GiB}, runtime: 30s}}
  - {at: 5s, submit: {app: small, user: u3}}
  - {at: 5s, ask: {app: small, total: 2, resources: {cpu: 1, memory: 1GiB}}}
until: 600s
expect:
  - {at: 20s, app: first, running: 8}
  - {at: 20s, app: second, running: 8}
  - {at: 600s, app: first, running: 8}
  - {at: 600s, app: second, running: 8}
  - {at: 600s, preempted: 10}
