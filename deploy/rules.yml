groups:
  - name: c2c-live
    interval: 1m
    rules:
      # The cores that each finding wastes, over the whole fleet.
      - record: finding:c2c_wasted_cpu_seconds:rate15m
        expr: >-
          sum by (id, object, field, function, verdict, executable)
          (rate(c2c_finding_wasted_cpu_seconds_total[15m]))

      # A finding's verdict can move between these two, which must not start the wait again.
      - alert: FalseSharingWastesCores
        expr: >-
          sum by (id, field, function, executable)
          (finding:c2c_wasted_cpu_seconds:rate15m{verdict=~"false-sharing|mixed"}) > 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.executable }} wastes {{ $value | printf "%.1f" }} cores on
            {{ or $labels.field $labels.function "unnamed data" }}
          description: >-
            Another layout would save some or all of that. The page of an agent that has finding
            {{ $labels.id }} gives the fix.

      # This one has no cap on findings in its way, and suits a small service too.
      - alert: FalseSharingSlowsProgram
        expr: >-
          sum by (executable) (rate(c2c_removable_cpu_seconds_total[15m]))
          / (sum by (executable) (rate(c2c_profiled_cpu_seconds_total[15m])) > 0.5) > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            False sharing takes {{ $value | humanizePercentage }} of the CPU time of
            {{ $labels.executable }}

      # A host with too little parallel work has nothing to see, and is left out.
      - alert: C2cLiveCannotSee
        expr: >-
          sum by (job, instance, reason) (rate(c2c_blind_seconds_total{reason!~"idle|serial"}[30m])) > 0.5
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            c2c-live on {{ $labels.instance }} is blind ({{ $labels.reason }}), so its silence means
            nothing
          description: Its page gives the cause, and `c2c-live doctor` on that host gives the fix.

      - alert: C2cLiveIsDown
        expr: up{job=~"c2c-live.*"} == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: c2c-live on {{ $labels.instance }} cannot be scraped
