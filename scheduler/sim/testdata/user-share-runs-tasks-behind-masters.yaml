about: A user whose masters exceed the user_share still runs tasks, although other users always have less.
queues: [{name: default, order: fifo, user_share: 10%}]
nodes:
  - {name: n0, resources: {cpu: 10, memory: 10GiB}}
events:
  - {at: 0s, submit: {app: managed, user: u1, master: {cpu: 5, memory: 5GiB}}}
  - {at: 0s, submit: {app: b, user: u2}}
  - {at: 0s, ask: {app: b, total: 1000, resources: {cpu: 1, memory: 1GiB}, runtime: 10s}}
  - {at: 0s, submit: {app: c, user: u3}}
  - {at: 0s, ask: {app: c, total: 1000, resources: {cpu: 1, memory: 1GiB}, runtime: 10s}}
  - {at: 1s, ask: {app: managed, key: k, total: 2, resources: {cpu: 1, memory: 1GiB}, runtime: 10s}}
until: 40s
expect:
  - {at: 40s, app: managed, key: k, completed: 2}
