settings:
  preemption_grace: 1s
  # The tests' masters are slow on a busy machine, and so are its agents.
  master_expiry: 10m
  node_expiry: 2m
queues:
  - name: default
  - name: prod
    guaranteed: 50%
    preempt_after: 1s
    submit: {users: [admin]}
    queues:
      - name: etl
        guaranteed: 100%
