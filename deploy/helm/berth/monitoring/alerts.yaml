# Prometheus rules for berth's scheduler. They assume that every replica is scraped, and one cluster a Prometheus.
groups:
  - name: berth
    rules:
      - alert: BerthNoLeader
        expr: absent(berth_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No berth scheduler leads, so no pod of berth's is being placed.
          description: >-
            Check that the scheduler's pods run and are scraped, and who holds the Lease named berth. A replica that
            holds it but cannot list the cluster says why in its log, and `berth doctor` names missing permissions.
      - alert: BerthBindingStalled
        expr: |
          (max(berth_binding_backlog_pods) > 0 or sum(increase(berth_bindings_total{result="failed"}[5m])) > 0)
          unless sum(increase(berth_bindings_total{result="bound"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: berth has placed pods, but has bound none for ten minutes.
          description: >-
            Look for "did not start" in the leader's log, and at the codes in berth_api_requests_total. The usual causes
            are an overloaded API server, a webhook that refuses bindings, and a device or volume that never gets ready.
      - alert: BerthEvictionStorm
        expr: sum(increase(berth_evictions_total[10m])) > 100 and sum(increase(berth_evictions_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: berth has evicted over 100 pods in ten minutes, and goes on.
          description: >-
            The dashboard's recent evictions say for whom. Check for a change of quota or priority, or for lost nodes.
            To stop evictions meanwhile, run `kubectl annotate queue root berth.dev/eviction=paused`.
      - alert: BerthVictimStuck
        expr: max(berth_victim_overdue_seconds) > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: An evicted pod has outstayed its grace period by five minutes, and holds room that a gang needs.
          description: >-
            Find it with `kubectl get pods -A | grep Terminating`, and check its finalizers and its node's kubelet.
            Force its deletion only once you know that its processes have ended.
