rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a leader and a standby at rest raise nothing
    interval: 1m
    input_series:
      - series: 'setpoint_leader{pod="a"}'
        values: 1x90
      - series: 'setpoint_leader{pod="b"}'
        values: 0x90
      - series: 'setpoint_settings_errors{reason="InvalidSettings"}'
        values: 0x90
      - series: 'setpoint_api_requests_total{code="200"}'
        values: 0+15x90
      - series: 'setpoint_api_requests_total{code="404"}'
        values: 0+15x90
      - series: 'setpoint_notifications_total{target="team", result="sent"}'
        values: 0+1x90
      - series: 'setpoint_webhooks_total{result="accepted"}'
        values: 0+1x90
      - series: 'setpoint_webhooks_total{result="bad_signature"}'
        values: 0+1x90
      - series: 'setpoint_sync_health{sync="shop", health="Healthy"}'
        values: 1x90
      - series: 'setpoint_sync_last_successful_poll_timestamp_seconds{sync="shop"}'
        values: 0+60x90
      - series: 'setpoint_sync_poll_interval_seconds{sync="shop"}'
        values: 15x90
    promql_expr_test:
      - expr: sum by (alertname, sync) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples: []

  - name: first no leader, then no process
    interval: 1m
    input_series:
      - series: 'setpoint_leader{pod="a"}'
        values: 0x10 stale
    promql_expr_test:
      - expr: sum by (alertname, sync) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: sum by (alertname, sync) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="SetpointNoLeader"}', value: 1 }
      - expr: sum by (alertname, sync) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="SetpointAbsent"}', value: 1 }

  - name: one installation's leader does not stand for another's
    interval: 1m
    input_series:
      - series: 'setpoint_leader{cluster="east", namespace="ops", job="setpoint", pod="a"}'
        values: 1x10
      - series: 'setpoint_leader{cluster="west", namespace="ops", job="setpoint", pod="b"}'
        values: 0x10
      - series: 'setpoint_leader{cluster="east", namespace="shop", job="setpoint", pod="c"}'
        values: 0x10
      - series: 'setpoint_leader{cluster="east", namespace="ops", job="second", pod="d"}'
        values: 0x10
    promql_expr_test:
      - expr: sum by (alertname, sync) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="SetpointNoLeader"}', value: 3 }

  - name: a failure counts on through a change of leader, and not while suspended
    interval: 1m
    input_series:
      - series: 'setpoint_leader{pod="a"}'
        values: 1x90
      - series: 'setpoint_sync_errors{sync="shop", pod="a"}'
        values: 1x6 stale
      - series: 'setpoint_sync_errors{sync="shop", pod="b"}'
        values: _x7 1x20
      - series: 'setpoint_sync_errors{sync="paused", pod="a"}'
        values: 1x20
      - series: 'setpoint_sync_phase{sync="paused", pod="a", phase="Suspended", reason="Suspended"}'
        values: 1x20
    promql_expr_test:
      - expr: sum by (alertname, sync) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: sum by (alertname, sync) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="SetpointSyncFailing", sync="shop"}', value: 1 }

  - name: a crash loop is unhealthy throughout
    interval: 1m
    input_series:
      - series: 'setpoint_leader{pod="a"}'
        values: 1x90
      - series: 'setpoint_sync_health{sync="shop", health="Degraded"}'
        values: 1x9 stale
      - series: 'setpoint_sync_health{sync="shop", health="Progressing"}'
        values: _x10 1x10
    promql_expr_test:
      - expr: sum by (alertname, sync) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: sum by (alertname, sync) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - { labels: '{alertname="SetpointSyncUnhealthy", sync="shop"}', value: 1 }

  - name: a poll is stale by its own interval
    interval: 1m
    input_series:
      - series: 'setpoint_leader{pod="a"}'
        values: 1x90
      - series: 'setpoint_sync_last_successful_poll_timestamp_seconds{sync="quick"}'
        values: 60x90
      - series: 'setpoint_sync_poll_interval_seconds{sync="quick"}'
        values: 15x90
      - series: 'setpoint_sync_last_successful_poll_timestamp_seconds{sync="slow"}'
        values: 60x90
      - series: 'setpoint_sync_poll_interval_seconds{sync="slow"}'
        values: 3600x90
    promql_expr_test:
      - expr: sum by (alertname, sync) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: []
      - expr: sum by (alertname, sync) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="SetpointPollStale", sync="quick"}', value: 1 }

  - name: what waits for a person
    interval: 1m
    input_series:
      - series: 'setpoint_leader{pod="a"}'
        values: 1x90
      - series: "setpoint_orphaned_syncs"
        values: 1x90
      - series: 'setpoint_sync_held_prunes{sync="held"}'
        values: 3x90
      - series: 'setpoint_sync_drifted_objects{sync="edited"}'
        values: 1x90
      - series: 'setpoint_sync_drift_repairs_total{sync="fought"}'
        values: 0+5x90
      - series: 'setpoint_sync_phase{sync="late", phase="Waiting", reason="DependencyNotFound"}'
        values: 1x90
    promql_expr_test:
      - expr: sum by (alertname, sync) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: []
      - expr: sum by (alertname, sync) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - { labels: '{alertname="SetpointSyncsOrphaned"}', value: 1 }
          - { labels: '{alertname="SetpointPrunesHeld", sync="held"}', value: 1 }
          - { labels: '{alertname="SetpointDrift", sync="edited"}', value: 1 }
          - { labels: '{alertname="SetpointDrift", sync="fought"}', value: 1 }
          - { labels: '{alertname="SetpointSyncStuck", sync="late"}', value: 1 }

  - name: trouble around the agent
    interval: 1m
    input_series:
      - series: 'setpoint_leader{pod="a"}'
        values: 1x90
      - series: 'setpoint_settings_errors{reason="InvalidSettings"}'
        values: 1x30
      - series: 'setpoint_api_requests_total{code="200"}'
        values: 0+10x30
      - series: 'setpoint_api_requests_total{code="none"}'
        values: 0+10x30
      - series: 'setpoint_notifications_total{target="team", result="failed"}'
        values: 0x10 1x20
      - series: 'setpoint_webhooks_total{result="accepted"}'
        values: 0x30
      - series: 'setpoint_webhooks_total{result="bad_signature"}'
        values: 0+1x30
    promql_expr_test:
      - expr: sum by (alertname, sync) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: sum by (alertname, sync) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="SetpointSettingsInvalid"}', value: 1 }
          - { labels: '{alertname="SetpointApiErrors"}', value: 1 }
          - { labels: '{alertname="SetpointNotificationsLost"}', value: 1 }
          - { labels: '{alertname="SetpointWebhooksRefused"}', value: 1 }

  - name: a pin that holds something back for a day, across a fail-over
    interval: 1m
    input_series:
      - series: 'setpoint_leader{pod="a"}'
        values: 1x1600
      - series: 'setpoint_sync_pin_behind_seconds{sync="forgotten", pod="a"}'
        values: 0+60x1400 stale
      - series: 'setpoint_sync_pin_behind_seconds{sync="forgotten", pod="b"}'
        values: _x1402 84120+60x200
      - series: 'setpoint_sync_pin_behind_seconds{sync="unpinned", pod="a"}'
        values: 0+60x600 0x1000
    promql_expr_test:
      - expr: sum by (alertname, sync) (ALERTS{alertstate="firing"})
        eval_time: 23h
        exp_samples: []
      - expr: sum by (alertname, sync) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - { labels: '{alertname="SetpointPinForgotten", sync="forgotten"}', value: 1 }

  - name: a lost cluster raises one alert, and a sync that fails for itself another
    interval: 1m
    input_series:
      - series: 'setpoint_leader{pod="a"}'
        values: 1x30
      - series: 'setpoint_cluster_reachable{cluster="east"}'
        values: 0x30
      - series: 'setpoint_cluster_reachable{cluster="hub", exported_cluster="north"}'
        values: 0x30
      - series: 'setpoint_cluster_reachable{cluster="hub", exported_cluster="west"}'
        values: 1x30
      - series: 'setpoint_sync_errors{cluster="east", sync="shop"}'
        values: 1x30
      - series: 'setpoint_sync_outage{cluster="east", sync="shop"}'
        values: 1x30
      - series: 'setpoint_sync_errors{cluster="hub", exported_cluster="north", sync="cart"}'
        values: 1x30
      - series: 'setpoint_sync_outage{cluster="hub", exported_cluster="north", sync="cart"}'
        values: 1x30
      - series: 'setpoint_sync_errors{cluster="hub", exported_cluster="west", sync="broken"}'
        values: 1x30
    promql_expr_test:
      - expr: sum by (alertname, cluster, exported_cluster, sync) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="SetpointClusterUnreachable", cluster="east"}', value: 1 }
          - { labels: '{alertname="SetpointClusterUnreachable", cluster="hub", exported_cluster="north"}', value: 1 }
          - { labels: '{alertname="SetpointSyncFailing", cluster="hub", sync="broken"}', value: 1 }
