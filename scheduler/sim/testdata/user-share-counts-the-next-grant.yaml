about: A user's large container or gang goes after other users if it would exceed the user_share, and the remainder is used.
queues:
  - {name: containers, order: fifo, user_share: 25%, max: {cpu: 12}}
  - {name: gangs, order: fifo, user_share: 50%, max: {cpu: 12}}
nodes:
  - {name: n0, resources: {cpu: 24, memory: 64GiB}}
events:
  - {at: 0s, submit: {app: large, queue: containers, user: u1}}
  - {at: 0s, ask: {app: large, total: 100, resources: {cpu: 5}}}
  - {at: 0s, submit: {app: small1, queue: containers, user: u2}}
  - {at: 0s, ask: {app: small1, total: 100, resources: {cpu: 1}}}
  - {at: 0s, submit: {app: small2, queue: containers, user: u3}}
  - {at: 0s, ask: {app: small2, total: 100, resources: {cpu: 1}}}
  - {at: 0s, submit: {app: gang, queue: gangs, user: u1}}
  - {at: 0s, ask: {app: gang, key: service, resources: {cpu: 2}}}
  - {at: 0s, ask: {app: gang, key: gang, total: 10, gang: true, resources: {cpu: 1}}}
  - {at: 0s, submit: {app: other, queue: gangs, user: u2}}
  - {at: 0s, ask: {app: other, total: 10, resources: {cpu: 1}, runtime: 10s}}
until: 20s
expect:
  - {at: 5s, app: large, running: 1}
  - {at: 5s, app: small1, running: 4}
  - {at: 5s, app: small2, running: 3}
  - {at: 5s, app: other, running: 10}
  - {at: 20s, key: gang, running: 10}
