about: A gang that lost a member takes the next resources that are freed, although a later ask had reserved them.
nodes:
  - {name: w, count: 3, resources: {cpu: 2, memory: 2GiB}}
events:
  - {at: 0s, submit: {app: gang}}
  - {at: 0s, ask: {app: gang, key: k, total: 2, gang: true, resources: {cpu: 2, memory: 2GiB}}}
  - {at: 1s, submit: {app: task}}
  - {at: 1s, ask: {app: task, key: k, total: 1, resources: {cpu: 1, memory: 1GiB}, runtime: 100s}}
  - {at: 2s, submit: {app: later}}
  - {at: 2s, ask: {app: later, key: k, total: 1, resources: {cpu: 2, memory: 2GiB}}}
  - {at: 10s, lose_node: w0}
until: 200s
expect:
  - {at: 101s, app: gang, running: 2}
