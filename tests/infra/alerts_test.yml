# For `promtool test rules`. Each case lists all that fires.
rule_files: [../../infra/monitoring/alerts.yml]
tests:
  - name: a healthy pair, with long streams, bad tokens, a promotion and a restart
    interval: 1m
    input_series:
      - {series: 'up{job="radiofix", instance="a"}', values: 1x30}
      - {series: 'up{job="radiofix", instance="b"}', values: 1x26 0 0 0 0}
      - {series: 'radiofix_request_seconds_count{route="scans", status="200"}', values: 0+1000x30}
      - {series: 'radiofix_request_seconds_count{route="scans", status="401"}', values: 0+1000x30}
      - {series: 'radiofix_request_seconds_count{route="scans", status="503"}', values: 0+5x30}
      - {series: 'radiofix_request_seconds_bucket{route="scans", le="1.0"}', values: 0+990x30}
      - {series: 'radiofix_request_seconds_bucket{route="scans", le="5.0"}', values: 0+1000x30}
      - {series: 'radiofix_request_seconds_bucket{route="scans", le="+Inf"}', values: 0+1000x30}
      - {series: 'radiofix_request_seconds_bucket{route="stream", le="5.0"}', values: 0x30}
      - {series: 'radiofix_request_seconds_bucket{route="stream", le="+Inf"}', values: 0+10x30}
      - {series: 'radiofix_champion_version{site="office", instance="a"}', values: 1x27 2 2 2}
      - {series: 'radiofix_champion_version{site="office", instance="b"}', values: 1x30}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, site, route) (ALERTS{alertstate="firing"})', eval_time: 30m}

  - name: no replica is found, or none answers
    interval: 1m
    input_series:
      - {series: 'up{job="radiofix", instance="a"}', values: _x10 0x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: &down [{labels: '{alertname="RadiofixDown"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: *down}

  - name: a replica leaves, and the other is overloaded
    interval: 1m
    input_series:
      - {series: 'up{job="radiofix", instance="a"}', values: 1x30}
      - {series: 'up{job="radiofix", instance="b"}', values: 1x10 stale}
      - {series: 'radiofix_request_seconds_count{route="scans", status="200"}', values: 0+980x30}
      - {series: 'radiofix_request_seconds_count{route="scans", status="503"}', values: 0+20x30}
      - {series: 'radiofix_request_seconds_bucket{route="scans", le="1.0"}', values: 0+900x30}
      - {series: 'radiofix_request_seconds_bucket{route="scans", le="5.0"}', values: 0+1000x30}
      - {series: 'radiofix_request_seconds_bucket{route="scans", le="+Inf"}', values: 0+1000x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="RadiofixOneReplica"}', value: 1}
          - {labels: '{alertname="RadiofixFailing"}', value: 1}
          - {labels: '{alertname="RadiofixSlow", route="scans"}', value: 1}

  - name: a replica keeps an old version, and sites fall silent with and without a restart
    interval: 1m
    input_series:
      - {series: 'up{job="radiofix", instance="a"}', values: 1x1500}
      - {series: 'up{job="radiofix", instance="b"}', values: 1x1500}
      - {series: 'radiofix_champion_version{site="office", instance="a"}', values: 2x1500}
      - {series: 'radiofix_champion_version{site="office", instance="b"}', values: 1x1500}
      - {series: 'radiofix_positions_total{site="office"}', values: 0+60x1500}
      - {series: 'radiofix_positions_total{site="hall"}', values: 0+60x1400 84000x100}
      - {series: 'radiofix_positions_total{site="depot"}', values: 0+60x1400}
      - {series: 'radiofix_positions_total{site="shop-at-night"}', values: 0x500 0+60x500 30000x500}
    promql_expr_test:
      - expr: *firing
        eval_time: 25h
        exp_samples:
          - {labels: '{alertname="RadiofixVersionsDiffer", site="office"}', value: 1}
          - {labels: '{alertname="RadiofixSiteSilent", site="hall"}', value: 1}
          - {labels: '{alertname="RadiofixSiteSilent", site="depot"}', value: 1}
