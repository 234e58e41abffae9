# Every key that a queue file can have.
settings:
  preemption_grace: 1m30s
  locality_wait: 500ms
  node_expiry: 30s
  master_expiry: 2m
  unused_expiry: 1h
queues:
  - name: prod
    guaranteed: 60%
    max: 80%
    weight: 2.5
    preempt_after: 30s
    preemptable: false
    submit: {users: [ann], groups: [data]}
    admin: {groups: [ops]}
    queues:
      - name: etl
        order: fifo
        user_share: 25%
        user_max: {memory: 64GiB}
        max_apps: 50
        max_master_share: 12.5%
        default_time_limit: 1h30m
        max_time_limit: none
  - name: default
    max: {cpu: 0.5, gpu: 0, memory: 1536MiB}
    weight: 0
rules:
  - {users: [ann], groups: [data], queue: prod.etl}
  - {queue: 'teams.{group}'}
