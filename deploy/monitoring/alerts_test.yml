# For `promtool test rules`. Each case has a series that must fire an alert, and a
# similar one that must not. The cases query ALERTS, to avoid repeating the annotations.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a cluster without a leader, whether or not its servers can be scraped
    interval: 1m
    input_series:
      - {series: 'bobbin_server_leading{job="bobbin-server", cluster="split", instance="s1"}', values: 0x5}
      - {series: 'up{job="bobbin-server", cluster="dead", instance="s1"}', values: 0x5}
      - {series: 'up{job="bobbin-server", cluster="healthy", instance="s1"}', values: 0x5}
      - {series: 'up{job="bobbin-server", cluster="healthy", instance="s2"}', values: 1x5}
      - {series: 'bobbin_server_leading{job="bobbin-server", cluster="healthy", instance="s2"}', values: 1 1 0 1 1 1}
    promql_expr_test:
      - expr: count by (alertname, cluster) (max_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="BobbinNoLeader", cluster="split"}', value: 1}
          - {labels: '{alertname="BobbinNoLeader", cluster="dead"}', value: 1}

  - name: a diverged replica, across a failover
    interval: 1m
    input_series:
      - {series: 'bobbin_leader_replica_diverged{instance="s1", server="s1"}', values: 0 0 stale}
      - {series: 'bobbin_leader_replica_diverged{instance="s2", server="s1"}', values: _x2 1 1}
      - {series: 'bobbin_leader_replica_diverged{instance="s2", server="s2"}', values: _x2 0 0}
    promql_expr_test:
      - expr: count by (alertname, server) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="BobbinReplicaDiverged", server="s1"}', value: 1}

  - name: a server that is down or behind, across a failover
    interval: 1m
    input_series:
      - {series: 'bobbin_leader_peer_up{instance="s1", peer="down"}', values: 0x4 stale}
      - {series: 'bobbin_leader_peer_up{instance="s2", peer="down"}', values: _x5 0 0}
      - {series: 'bobbin_leader_peer_up{instance="s2", peer="restarted"}', values: _x5 0 1}
      - {series: 'bobbin_leader_peer_lag_entries{instance="s1", peer="slow"}', values: 5000x6}
      - {series: 'bobbin_leader_peer_lag_entries{instance="s1", peer="busy"}', values: 30x6}
    promql_expr_test:
      - expr: count by (alertname, peer) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="BobbinServerDown", peer="down"}', value: 1}
          - {labels: '{alertname="BobbinServerBehind", peer="slow"}', value: 1}
    alert_rule_test:
      - alertname: BobbinServerDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {peer: down, severity: warning}
            exp_annotations:
              summary: down is not accepting the leader's log entries.
              description: The cluster tolerates one fewer server failure. Check that server's log, and restart or replace it.

  - name: server and node alerts fire only for the unhealthy cluster
    interval: 1m
    input_series:
      - {series: 'bobbin_server_elections_total{cluster="unhealthy"}', values: 0+1x70}
      - {series: 'bobbin_server_elections_total{cluster="healthy"}', values: 7x60 1 2 3x8}
      - {series: 'bobbin_server_commit_seconds_bucket{cluster="unhealthy", le="0.256"}', values: 0+90x70}
      - {series: 'bobbin_server_commit_seconds_bucket{cluster="unhealthy", le="1.024"}', values: 0+100x70}
      - {series: 'bobbin_server_commit_seconds_bucket{cluster="unhealthy", le="+Inf"}', values: 0+100x70}
      - {series: 'bobbin_server_commit_seconds_bucket{cluster="healthy", le="0.256"}', values: 0+999x70}
      - {series: 'bobbin_server_commit_seconds_bucket{cluster="healthy", le="1.024"}', values: 0+1000x70}
      - {series: 'bobbin_server_commit_seconds_bucket{cluster="healthy", le="+Inf"}', values: 0+1000x70}
      - {series: 'bobbin_server_refusals_total{cluster="unhealthy", reason="limit"}', values: 0+600x70}
      - {series: 'bobbin_server_refusals_total{cluster="healthy", reason="denied"}', values: 0+6x70}
      - {series: 'bobbin_certificate_expiry_timestamp_seconds{cluster="unhealthy"}', values: 2000000x70}
      - {series: 'bobbin_certificate_expiry_timestamp_seconds{cluster="healthy"}', values: 15000000x70}
      - {series: 'bobbin_cluster_nodes{cluster="unhealthy", state="ready"}', values: 2x55 0x14}
      - {series: 'bobbin_cluster_nodes{cluster="unhealthy", state="lost"}', values: 1x55 3x14}
      - {series: 'bobbin_cluster_nodes{cluster="healthy", state="ready"}', values: 2x70}
      - {series: 'bobbin_cluster_nodes{cluster="healthy", state="lost"}', values: 0x10 4x59}
      - {series: 'bobbin_cluster_nodes{cluster="unhealthy", state="unhealthy"}', values: 0x55 1x14}
      - {series: 'bobbin_cluster_nodes{cluster="healthy", state="unhealthy"}', values: 0x65 1x4}
      - {series: 'bobbin_agent_ready{cluster="unhealthy"}', values: 0x70}
      - {series: 'bobbin_agent_ready{cluster="healthy"}', values: 1x68 0 0}
      - {series: 'bobbin_agent_tasks_ended_total{cluster="unhealthy", outcome="not_started"}', values: 0+5x70}
      - {series: 'bobbin_agent_tasks_ended_total{cluster="unhealthy", outcome="finished"}', values: 9x70}
      - {series: 'bobbin_agent_tasks_ended_total{cluster="healthy", outcome="not_started"}', values: 0+5x70}
      - {series: 'bobbin_agent_tasks_ended_total{cluster="healthy", outcome="finished"}', values: 0+1x70}
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="BobbinFrequentElections", cluster="unhealthy"}', value: 1}
          - {labels: '{alertname="BobbinSlowCommits", cluster="unhealthy"}', value: 1}
          - {labels: '{alertname="BobbinCallsRefused", cluster="unhealthy"}', value: 1}
          - {labels: '{alertname="BobbinCertificateExpiring", cluster="unhealthy"}', value: 1}
          - {labels: '{alertname="BobbinNoNodes", cluster="unhealthy"}', value: 1}
          - {labels: '{alertname="BobbinNodesUnhealthy", cluster="unhealthy"}', value: 1}
          - {labels: '{alertname="BobbinNodesLost", cluster="unhealthy"}', value: 1}
          - {labels: '{alertname="BobbinAgentCutOff", cluster="unhealthy"}', value: 1}
          - {labels: '{alertname="BobbinTasksNotStarting", cluster="unhealthy"}', value: 1}

  - name: queue alerts fire for the unhealthy leaf queue and not for its parent
    interval: 1m
    input_series:
      - {series: 'bobbin_queue_longest_starvation_seconds{queue="root.unhealthy", leaf="true"}', values: 0+60x70}
      - {series: 'bobbin_queue_longest_starvation_seconds{queue="root.healthy", leaf="true"}', values: 30x70}
      - {series: 'bobbin_queue_longest_wait_seconds{queue="root.unhealthy", leaf="true"}', values: 0+60x70}
      - {series: 'bobbin_queue_longest_wait_seconds{queue="root", leaf="false"}', values: 0+60x70}
      - {series: 'bobbin_queue_longest_wait_seconds{queue="root.healthy", leaf="true"}', values: 600x70}
      - {series: 'bobbin_queue_longest_reservation_seconds{queue="root.unhealthy", leaf="true"}', values: 0+60x70}
      - {series: 'bobbin_queue_longest_reservation_seconds{queue="root.healthy", leaf="true"}', values: 600x70}
      - {series: 'bobbin_queue_longest_idle_seconds{queue="root.unhealthy", leaf="true"}', values: 0+60x70}
      - {series: 'bobbin_queue_longest_idle_seconds{queue="root.healthy", leaf="true"}', values: 600x70}
      - {series: 'bobbin_queue_containers_ended_total{queue="root.unhealthy", leaf="true", outcome="preempted"}', values: 0+5x70}
      - {series: 'bobbin_queue_containers_ended_total{queue="root.unhealthy", leaf="true", outcome="finished"}', values: 0+5x70}
      - {series: 'bobbin_queue_containers_ended_total{queue="root.healthy", leaf="true", outcome="preempted"}', values: 0+5x70}
      - {series: 'bobbin_queue_containers_ended_total{queue="root.healthy", leaf="true", outcome="finished"}', values: 0+95x70}
    promql_expr_test:
      - expr: count by (alertname, queue) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="BobbinQueueStarved", queue="root.unhealthy"}', value: 1}
          - {labels: '{alertname="BobbinLongWait", queue="root.unhealthy"}', value: 1}
          - {labels: '{alertname="BobbinReservationStuck", queue="root.unhealthy"}', value: 1}
          - {labels: '{alertname="BobbinIdleContainers", queue="root.unhealthy"}', value: 1}
          - {labels: '{alertname="BobbinHeavyPreemption", queue="root.unhealthy"}', value: 1}
