about: A job that ends before a gang's start uses the gang's idle nodes. A longer one, and one with no limit, wait.
nodes:
  - {name: w, count: 4, resources: {cpu: 1, memory: 1GiB}}
events:
  - {at: 0s, submit: {app: first}}
  - {at: 0s, ask: {app: first, key: k, total: 2, gang: true, resources: {cpu: 1, memory: 1GiB}, runtime: 100s, time_limit: 100s}}
  - {at: 10s, submit: {app: wide}}
  - {at: 10s, ask: {app: wide, key: k, total: 4, gang: true, resources: {cpu: 1, memory: 1GiB}, runtime: 1000s, time_limit: 1000s}}
  - {at: 20s, submit: {app: long}}
  - {at: 20s, ask: {app: long, key: k, total: 1, resources: {cpu: 1, memory: 1GiB}, runtime: 10s, time_limit: 81s}}
  - {at: 20s, submit: {app: untimed}}
  - {at: 20s, ask: {app: untimed, key: k, total: 1, resources: {cpu: 1, memory: 1GiB}, runtime: 10s}}
  - {at: 25s, failover: true}
  - {at: 30s, submit: {app: short}}
  - {at: 30s, ask: {app: short, key: k, total: 2, gang: true, resources: {cpu: 1, memory: 1GiB}, runtime: 70s, time_limit: 70s}}
until: 200s
expect:
  - {at: 30s, app: short, running: 2}
  - {at: 100s, app: wide, running: 4}
  - {at: 200s, app: long, granted: 0}
  - {at: 200s, app: untimed, granted: 0}
