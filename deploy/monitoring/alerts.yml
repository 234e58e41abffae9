# Alerts for one or more Bobbin clusters. They expect the scrape jobs bobbin-server
# and bobbin-agent. Labels that distinguish clusters are preserved.
#
# Only the leader exports cluster and queue metrics, so those rules aggregate away
# the instance label. An alert therefore keeps its identity across a failover.
groups:
  - name: bobbin-servers
    rules:
      - alert: BobbinNoLeader
        # A server that cannot be scraped counts as a non-leader.
        expr: max without (instance) (bobbin_server_leading or 0 * up{job="bobbin-server"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The cluster has no leader, so nothing is being scheduled.
          description: Running tasks are not affected. Restore a majority of the servers; `bobbin status` shows which ones respond.

      - alert: BobbinReplicaDiverged
        expr: max without (instance) (bobbin_leader_replica_diverged) == 1
        labels: {severity: critical}
        annotations:
          summary: "The replica on {{ $labels.server }} differs from another server's."
          description: Run `bobbin status`, and replace a server that it shows as diverged. If no state has a majority, start the servers that are down.

      - alert: BobbinServerDown
        expr: min without (instance) (bobbin_leader_peer_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.peer }} is not accepting the leader's log entries."
          description: The cluster tolerates one fewer server failure. Check that server's log, and restart or replace it.

      - alert: BobbinServerBehind
        expr: max without (instance) (bobbin_leader_peer_lag_entries) > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.peer }} is {{ $value }} log entries behind the leader."
          description: Its disk or its network is too slow for the load.

      - alert: BobbinFrequentElections
        expr: max without (instance) (increase(bobbin_server_elections_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: The leader has changed more than 5 times in 15 minutes.
          description: Look for a server that is short of CPU, or for packet loss; `bobbin events --kind leader` shows the election times.

      - alert: BobbinSlowCommits
        expr: histogram_quantile(0.99, sum without (instance) (rate(bobbin_server_commit_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The p99 commit latency is over 0.5 s.
          description: Every grant waits for a commit. If bobbin_server_log_write_seconds is high too, the cause is disk latency.

      - alert: BobbinCallsRefused
        expr: sum without (instance) (rate(bobbin_server_refusals_total[5m])) > 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "More than one call per second is being rejected, with reason {{ $labels.reason }}."
          description: A client is calling in a loop, or its certificate is no longer valid.

      - alert: BobbinCertificateExpiring
        expr: bobbin_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.certificate }} certificate of {{ $labels.instance }} expires within 30 days."
          description: A process renews its own certificate halfway through the validity period, and logs the error if renewal fails. The CA certificate is not renewed.

  - name: bobbin-nodes
    rules:
      - alert: BobbinNoNodes
        expr: max without (instance) (bobbin_cluster_nodes{state="ready"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No node is ready to run containers.
          description: "`bobbin node list` shows whether the nodes are unhealthy, draining, silent or lost."

      - alert: BobbinNodesUnhealthy
        expr: max without (instance) (bobbin_cluster_nodes{state="unhealthy"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Unhealthy nodes, which get no new containers: {{ $value }}."
          description: "`bobbin node list` shows the nodes and the reasons."

      - alert: BobbinNodesLost
        # A node stays lost until `bobbin node remove`, so alert only on an increase.
        expr: |
          max without (instance) (bobbin_cluster_nodes{state="lost"})
            - min without (instance) (min_over_time(bobbin_cluster_nodes{state="lost"}[30m])) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Nodes lost in the last 30 minutes: {{ $value }}."
          description: "`bobbin events --kind node.lost` lists the lost nodes."

      - alert: BobbinAgentCutOff
        expr: bobbin_agent_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent at {{ $labels.instance }} is running, but is not connected to its cluster."
          description: The agent's log gives the cause.

      - alert: BobbinTasksNotStarting
        # A mistyped command fails on every node. Alert only for a node where no task ends with another outcome.
        expr: |
          sum without (outcome) (increase(bobbin_agent_tasks_ended_total{outcome="not_started"}[15m])) > 10
            unless sum without (outcome) (increase(bobbin_agent_tasks_ended_total{outcome!="not_started"}[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Tasks keep failing to start at {{ $labels.instance }}."
          description: "`bobbin app show` gives the cause, such as a full disk or a missing account."

  - name: bobbin-queues
    rules:
      - alert: BobbinQueueStarved
        expr: max without (instance, leaf) (bobbin_queue_longest_starvation_seconds{leaf="true"}) > 900
        labels: {severity: warning}
        annotations:
          summary: "An app in {{ $labels.queue }} has been below its share for over 15 minutes."
          description: Preemption has not freed enough resources. `bobbin app why` shows what blocks the app.

      - alert: BobbinLongWait
        expr: max without (instance, leaf) (bobbin_queue_longest_wait_seconds{leaf="true"}) > 3600
        labels: {severity: info}
        annotations:
          summary: "An app in {{ $labels.queue }} has waited over an hour."
          description: "`bobbin app why` shows what the app is waiting for."

      - alert: BobbinReservationStuck
        expr: max without (instance, leaf) (bobbin_queue_longest_reservation_seconds{leaf="true"}) > 1800
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} has held a reservation for over 30 minutes."
          description: The reserved resources are idle in the meantime. `bobbin app why` names the node.

      - alert: BobbinIdleContainers
        expr: max without (instance, leaf) (bobbin_queue_longest_idle_seconds{leaf="true"}) > 1800
        labels: {severity: info}
        annotations:
          summary: "A container in {{ $labels.queue }} has run no task for over 30 minutes."
          description: Its master is holding resources that it does not use. `bobbin app show` counts an app's idle containers.

      - alert: BobbinHeavyPreemption
        expr: |
          sum without (instance, leaf, outcome) (rate(bobbin_queue_containers_ended_total{leaf="true", outcome="preempted"}[15m]))
            / sum without (instance, leaf, outcome) (rate(bobbin_queue_containers_ended_total{leaf="true"}[15m])) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of the containers in {{ $labels.queue }} end by preemption."
          description: The work of preempted containers is lost. Give the queue a guarantee or a maximum, or raise preempt_after on the other queues.
