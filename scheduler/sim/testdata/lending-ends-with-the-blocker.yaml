about: A stalled reservation lends its idle resources, and stops once only borrowers are in its way.
nodes:
  - {name: n0, resources: {cpu: 4, memory: 4GiB}}
events:
  - {at: 0s, submit: {app: blocker}}
  - {at: 0s, ask: {app: blocker, key: k, total: 1, resources: {cpu: 1, memory: 1GiB}, runtime: 1200s}}
  - {at: 1s, submit: {app: large}}
  - {at: 1s, ask: {app: large, key: k, total: 1, resources: {cpu: 4, memory: 4GiB}}}
  - {at: 2s, submit: {app: stream}}
  - {at: 2s, ask: {app: stream, key: k, total: 1000, resources: {cpu: 1, memory: 1GiB}, runtime: 3600s}}
until: 5000s
expect:
  - {at: 600s, app: stream, running: 0}
  - {at: 601s, app: stream, running: 3}
  - {at: 4201s, app: large, running: 1}
