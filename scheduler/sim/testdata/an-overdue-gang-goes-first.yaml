about: A gang for the whole cluster, whose app has more usage than a stream of others, gets its turn after two days.
nodes:
  - {name: n0, resources: {cpu: 5, memory: 64GiB}}
events:
  - {at: 0s, submit: {app: stream0, user: light}}
  - {at: 0s, ask: {app: stream0, key: k, total: 1000, resources: {cpu: 1, memory: 1MiB}, runtime: 1h}}
  - {at: 0s, submit: {app: heavy, user: heavy}}
  - {at: 0s, ask: {app: heavy, key: service, total: 1, resources: {cpu: 0, memory: 60GiB}}}
  - {at: 1s, ask: {app: heavy, key: wide, total: 5, gang: true, resources: {cpu: 1, memory: 1MiB}, runtime: 1h}}
until: 60h
expect:
  - {at: 50h, app: heavy, key: wide, granted: 5}
