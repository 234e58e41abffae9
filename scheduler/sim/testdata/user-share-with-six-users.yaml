about: In a fifo queue with a user_share of 25%, the first four of six users get a quarter each, and the others follow in order.
queues: [{name: default, order: fifo, user_share: 25%}]
nodes:
  - {name: w, count: 3, resources: {cpu: 4, memory: 4GiB}}
events:
  - {at: 0s, submit: {app: a1, user: u1}}
  - {at: 0s, ask: {app: a1, total: 100, resources: {cpu: 1, memory: 1GiB}}}
  - {at: 0s, submit: {app: a2, user: u2}}
  - {at: 0s, ask: {app: a2, total: 100, resources: {cpu: 1, memory: 1GiB}}}
  - {at: 0s, submit: {app: a3, user: u3}}
  - {at: 0s, ask: {app: a3, total: 100, resources: {cpu: 1, memory: 1GiB}}}
  - {at: 0s, submit: {app: a4, user: u4}}
  - {at: 0s, ask: {app: a4, total: 100, resources: {cpu: 1, memory: 1GiB}}}
  - {at: 0s, submit: {app: a5, user: u5}}
  - {at: 0s, ask: {app: a5, total: 100, resources: {cpu: 1, memory: 1GiB}}}
  - {at: 0s, submit: {app: a6, user: u6}}
  - {at: 0s, ask: {app: a6, total: 100, resources: {cpu: 1, memory: 1GiB}}}
  - {at: 10s, finish: a1}
until: 20s
expect:
  - {at: 5s, app: a1, running: 3}
  - {at: 5s, app: a2, running: 3}
  - {at: 5s, app: a3, running: 3}
  - {at: 5s, app: a4, running: 3}
  - {at: 20s, app: a5, running: 3}
  - {at: 20s, app: a6, running: 0}
