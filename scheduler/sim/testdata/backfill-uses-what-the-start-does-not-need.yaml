about: A service may use reserved resources that the holder will not need at its start, and no more.
nodes:
  - {name: n0, resources: {cpu: 10, memory: 64GiB}}
events:
  - {at: 0s, submit: {app: first}}
  - {at: 0s, ask: {app: first, key: k, total: 1, resources: {cpu: 6, memory: 1GiB}, runtime: 100s, time_limit: 100s}}
  - {at: 10s, submit: {app: large}}
  - {at: 10s, ask: {app: large, key: k, total: 1, resources: {cpu: 8, memory: 1GiB}}}
  - {at: 20s, submit: {app: service}}
  - {at: 20s, ask: {app: service, key: k, total: 4, resources: {cpu: 1, memory: 1GiB}}}
until: 200s
expect:
  - {at: 20s, app: service, running: 2}
  - {at: 100s, app: large, running: 1}
