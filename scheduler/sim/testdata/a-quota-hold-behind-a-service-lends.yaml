about: A hold on quota that a service keeps from being satisfied does not block the rest of the queue.
queues:
  - {name: team, user_max: {cpu: 4}}
nodes:
  - {name: n0, resources: {cpu: 16, memory: 16GiB}}
events:
  - {at: 0s, submit: {app: service, queue: team}}
  - {at: 0s, ask: {app: service, key: k, total: 1, resources: {cpu: 2, memory: 1GiB}}}
  - {at: 1s, submit: {app: large, queue: team}}
  - {at: 1s, ask: {app: large, key: k, total: 1, resources: {cpu: 3, memory: 1GiB}}}
  - {at: 2s, submit: {app: stream, queue: team}}
  - {at: 2s, ask: {app: stream, key: k, total: 1000, resources: {cpu: 1, memory: 1GiB}, runtime: 60s}}
  - {at: 1000s, finish: service}
until: 1100s
expect:
  - {at: 601s, app: stream, running: 2}
  - {at: 1060s, app: large, running: 1}
