about: An app that runs only its master ranks as using nothing, so later apps without masters cannot starve its first task.
nodes:
  - {name: w, resources: {cpu: 3, memory: 3GiB}}
events:
  - {at: 0s, submit: {app: first}}
  - {at: 0s, ask: {app: first, key: k, total: 1, resources: {cpu: 2, memory: 2GiB}, runtime: 10s}}
  - {at: 1s, submit: {app: managed, master: {cpu: 1, memory: 1GiB}}}
  - {at: 1s, ask: {app: managed, key: k, total: 1, resources: {cpu: 2, memory: 2GiB}, runtime: 10s}}
  - {at: 2s, submit: {app: stream}}
  - {at: 2s, ask: {app: stream, key: k, total: 1000, resources: {cpu: 2, memory: 2GiB}, runtime: 10s}}
  - {at: 5s, failover: true}
until: 60s
expect:
  - {at: 10s, app: managed, key: k, running: 1}
