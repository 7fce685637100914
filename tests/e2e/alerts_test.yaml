# For `promtool test rules`. Each case says which alerts fire, and when.
rule_files: [../../deploy/helm/berth/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a hand-over is quiet, but two standbys are not
    interval: 1m
    input_series:
      - {series: 'berth_leader{pod="a"}', values: 1x5 0x30}
      - {series: 'berth_leader{pod="b"}', values: 0x7 1x10 0x17}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 12m, exp_samples: []}
      - {expr: *firing, eval_time: 25m, exp_samples: &no-leader [{labels: '{alertname="BerthNoLeader"}', value: 1}]}
  - name: no replica at all
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: *no-leader}
  - name: a backlog alerts only once it stops moving
    interval: 1m
    input_series:
      - &leader {series: berth_leader, values: 1x60}
      - {series: berth_binding_backlog_pods, values: 40x60}
      - {series: 'berth_bindings_total{result="bound"}', values: 0+10x20 200x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - {expr: *firing, eval_time: 40m, exp_samples: &stalled [{labels: '{alertname="BerthBindingStalled"}', value: 1}]}
  - name: an idle cluster is quiet, but bindings that all fail are not
    interval: 1m
    input_series:
      - *leader
      - {series: berth_binding_backlog_pods, values: 0x60}
      - {series: 'berth_bindings_total{result="bound"}', values: 5x60}
      - {series: 'berth_bindings_total{result="failed"}', values: 0x20 1+1x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - {expr: *firing, eval_time: 40m, exp_samples: *stalled}
  - name: one large gang is no storm, but steady evictions are
    interval: 1m
    input_series:
      - *leader
      - {series: 'berth_evictions_total{reason="Reclaimed"}', values: 0x4 512x15 512+20x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 12m, exp_samples: []}
      - {expr: *firing, eval_time: 40m, exp_samples: [{labels: '{alertname="BerthEvictionStorm"}', value: 1}]}
  - name: a victim that does not go
    interval: 1m
    input_series:
      - *leader
      - {series: berth_victim_overdue_seconds, values: 0+60x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="BerthVictimStuck"}', value: 1}]}
