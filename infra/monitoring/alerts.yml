# For a job named radiofix that scrapes each replica. Drift is not here: it goes to the site's own webhook.
groups:
  - name: radiofix
    rules:
      - alert: RadiofixDown
        expr: absent(up{job="radiofix"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica gives its metrics. The API or PostgreSQL is down, or Prometheus's token is revoked.

      # By count, since a replica that stops also leaves service discovery.
      - alert: RadiofixOneReplica
        expr: count(up{job="radiofix"} == 1) < 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: One replica answers, and there is no other to take over.

      - alert: RadiofixFailing
        expr: >
          sum(rate(radiofix_request_seconds_count{status=~"5.."}[5m]))
          / sum(rate(radiofix_request_seconds_count[5m])) > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests fail. A 503 is overload or a store that is down; a 500 is in the API's log.

      - alert: RadiofixSlow
        expr: >
          histogram_quantile(0.95,
          sum by (route, le) (rate(radiofix_request_seconds_bucket{route=~"locate|scans|readings"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of requests to {{ $labels.route }} take more than a second. Add replicas, or see to PostgreSQL.

      - alert: RadiofixVersionsDiffer
        expr: max by (site) (radiofix_champion_version) != min by (site) (radiofix_champion_version)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Replicas serve different versions of {{ $labels.site }}. The log of the one behind says why.

      # Against the same time yesterday, since many sites are quiet at night.
      - alert: RadiofixSiteSilent
        expr: >
          sum by (site) (rate(radiofix_positions_total[15m] offset 1d)) > 0.1
          unless sum by (site) (rate(radiofix_positions_total[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} gets no positions, and did at this time yesterday. See `radiofix collectors`."
