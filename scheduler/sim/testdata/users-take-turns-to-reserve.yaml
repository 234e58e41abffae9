about: Of two users with equal recent usage, the one whose job is running does not also reserve the next turn.
nodes:
  - {name: w, count: 4, resources: {cpu: 1, memory: 1GiB}}
events:
  - {at: 0s, submit: {app: ann1, user: ann}}
  - {at: 0s, ask: {app: ann1, total: 3, gang: true, resources: {cpu: 1, memory: 1GiB}, runtime: 60s}}
  - {at: 0s, submit: {app: ann2, user: ann}}
  - {at: 0s, ask: {app: ann2, total: 3, gang: true, resources: {cpu: 1, memory: 1GiB}, runtime: 60s}}
  - {at: 0s, submit: {app: bob1, user: bob}}
  - {at: 0s, ask: {app: bob1, total: 3, gang: true, resources: {cpu: 1, memory: 1GiB}, runtime: 60s}}
until: 180s
expect:
  - {at: 0s, app: ann1, running: 3}
  - {at: 60s, app: bob1, running: 3}
  - {at: 120s, app: ann2, running: 3}
