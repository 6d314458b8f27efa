# An installation is told by `cluster, namespace, job`, any of which may be absent. Each expression drops the other labels
# of a scrape, since they can differ between pods: a standby would count as leaderless, and a new leader restart an alert.
# The series of another cluster have a `cluster` of their own, which a scrape that adds one renames to `exported_cluster`.
groups:
  - name: setpoint-agent
    rules:
      - alert: SetpointAbsent
        expr: absent(setpoint_leader)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No Setpoint process can be scraped.
          description: Check that its pods run, that `listen` is set, and that the NetworkPolicy lets Prometheus in.
      - alert: SetpointNoLeader
        expr: max by (cluster, namespace, job) (setpoint_leader) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No Setpoint process holds the Lease, so nothing is synced.
          description: The log says why the Lease cannot be taken.
      - alert: SetpointSettingsInvalid
        expr: max by (cluster, namespace, job, reason) (setpoint_settings_errors) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Some of Setpoint's settings are not in force: {{ $labels.reason }}."
          description: The earlier settings still run. The log names the mistake.
      - alert: SetpointApiErrors
        expr: >-
          sum by (cluster, namespace, job) (rate(setpoint_api_requests_total{code=~"none|401|429|5.."}[5m]))
          / sum by (cluster, namespace, job) (rate(setpoint_api_requests_total[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than a quarter of Setpoint's requests to the API server fail.
          description: Check the API server, its admission webhooks and its flow control.
      - alert: SetpointNotificationsLost
        expr: sum by (cluster, namespace, job, target) (increase(setpoint_notifications_total{result!="sent"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Notifications to {{ $labels.target }} were given up, or are delayed.
          description: The log has the cause, under the reason NotificationFailed.
      - alert: SetpointWebhooksRefused
        expr: >-
          sum by (cluster, namespace, job) (increase(setpoint_webhooks_total{result=~"bad_signature|failed"}[30m])) > 0
          unless sum by (cluster, namespace, job) (increase(setpoint_webhooks_total{result="accepted"}[30m])) > 0
        for: 15m
        labels: { severity: info }
        annotations:
          summary: Every push webhook is refused, so commits wait for the next poll.
          description: Check that the Git host and Setpoint have the same secret.
      - alert: SetpointSyncsOrphaned
        expr: max by (cluster, namespace, job) (setpoint_orphaned_syncs) > 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: Some syncs are no longer declared, and nothing looks after their objects.
          description: Run `setpoint status`. Declare them again, or run `setpoint remove`.

  - name: setpoint-clusters
    rules:
      - alert: SetpointClusterUnreachable
        expr: max by (cluster, exported_cluster, namespace, job) (setpoint_cluster_reachable) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Setpoint cannot use the cluster {{ or $labels.exported_cluster $labels.cluster }}.
          description: Nothing is applied or repaired there. Run `setpoint status --summary` for the cause.

  - name: setpoint-syncs
    rules:
      # The phase would not do: it can pass through Syncing at a retry.
      - alert: SetpointSyncFailing
        expr: >-
          max by (cluster, namespace, job, sync) (setpoint_sync_errors) > 0
          unless max by (cluster, namespace, job, sync) (setpoint_sync_outage)
          unless max by (cluster, namespace, job, sync) (setpoint_sync_phase{phase="Suspended"})
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The sync {{ $labels.sync }} is failing.
          description: Run `setpoint status {{ $labels.sync }}`.
      - alert: SetpointSyncUnhealthy
        expr: max by (cluster, namespace, job, sync) (setpoint_sync_health{health!="Healthy"})
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The sync {{ $labels.sync }} has objects that are not healthy.
          description: Run `setpoint status {{ $labels.sync }}`.
      - alert: SetpointSyncStuck
        expr: >-
          max by (cluster, namespace, job, sync)
          (setpoint_sync_phase{phase="Syncing"} or setpoint_sync_phase{reason=~"Dependency.*|Stage(NotFound|Cycle|SourceDiffers)|PruneStuck"})
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The sync {{ $labels.sync }} is not getting on.
          description: Run `setpoint status {{ $labels.sync }}` to see what it waits for.
      - alert: SetpointPollStale
        expr: >-
          time() - max by (cluster, namespace, job, sync) (setpoint_sync_last_successful_poll_timestamp_seconds)
          > 3 * max by (cluster, namespace, job, sync) (setpoint_sync_poll_interval_seconds) + 600
          unless max by (cluster, namespace, job, sync) (setpoint_sync_outage)
          unless max by (cluster, namespace, job, sync) (setpoint_sync_phase{phase="Suspended"})
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The sync {{ $labels.sync }} has not heard from Git for three intervals and ten minutes.
          description: New commits are not seen. Drift is still repaired.
      - alert: SetpointPrunesHeld
        expr: max by (cluster, namespace, job, sync) (setpoint_sync_held_prunes) > 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: The sync {{ $labels.sync }} holds {{ $value }} prunes.
          description: Restore them in Git, or review them and run `setpoint approve {{ $labels.sync }}`.
      - alert: SetpointPinForgotten
        expr: max by (cluster, namespace, job, sync) (setpoint_sync_pin_behind_seconds) > 24 * 3600
        labels: { severity: warning }
        annotations:
          summary: The pin of the sync {{ $labels.sync }} has held back commits or settings for {{ $value | humanizeDuration }}.
          description: See what with `setpoint status {{ $labels.sync }}`, and run `setpoint unpin {{ $labels.sync }}`.
      - alert: SetpointDrift
        expr: >-
          max by (cluster, namespace, job, sync) (setpoint_sync_drifted_objects) > 0
          or sum by (cluster, namespace, job, sync) (increase(setpoint_sync_drift_repairs_total[15m])) > 10
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The objects of the sync {{ $labels.sync }} keep differing from Git.
          description: Run `setpoint status {{ $labels.sync }}` to see who changes them.
