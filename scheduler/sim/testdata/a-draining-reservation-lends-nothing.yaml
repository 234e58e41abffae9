about: A reservation on a node where a task ends every few minutes keeps its resources, however long it waits.
nodes:
  - {name: n0, resources: {cpu: 4, memory: 4GiB}}
events:
  - {at: 0s, submit: {app: stream}}
  - {at: 0s, ask: {app: stream, key: k, total: 1, resources: {cpu: 1, memory: 1GiB}, runtime: 2000s}}
  - {at: 500s, ask: {app: stream, key: k, total: 2}}
  - {at: 1000s, ask: {app: stream, key: k, total: 3}}
  - {at: 1500s, ask: {app: stream, key: k, total: 1000}}
  - {at: 1600s, submit: {app: large}}
  - {at: 1600s, ask: {app: large, key: k, total: 1, resources: {cpu: 4, memory: 4GiB}}}
until: 4000s
expect:
  - {at: 3500s, app: large, running: 1}
