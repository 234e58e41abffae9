about: Apps that tie go by the shorter time limit, but never pass an app with no limit, and are not passed by one.
nodes:
  - {name: n0, resources: {cpu: 1, memory: 1GiB}}
events:
  - {at: 0s, submit: {app: first}}
  - {at: 0s, ask: {app: first, key: k, total: 1, resources: {cpu: 1, memory: 1GiB}, runtime: 10s}}
  - {at: 1s, submit: {app: earlier}}
  - {at: 1s, ask: {app: earlier, key: k, total: 1, resources: {cpu: 1, memory: 1GiB}, runtime: 10s, time_limit: 9h}}
  - {at: 2s, submit: {app: untimed}}
  - {at: 2s, ask: {app: untimed, key: k, total: 1, resources: {cpu: 1, memory: 1GiB}, runtime: 10s}}
  - {at: 3s, submit: {app: long}}
  - {at: 3s, ask: {app: long, key: k, total: 1, resources: {cpu: 1, memory: 1GiB}, runtime: 10s, time_limit: 1h}}
  - {at: 4s, submit: {app: short}}
  - {at: 4s, ask: {app: short, key: k, total: 1, resources: {cpu: 1, memory: 1GiB}, runtime: 10s, time_limit: 1m}}
until: 60s
expect:
  - {at: 10s, app: earlier, running: 1}
  - {at: 20s, app: untimed, running: 1}
  - {at: 30s, app: short, running: 1}
  - {at: 40s, app: long, running: 1}
