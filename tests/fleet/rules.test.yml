# For `promtool test rules`. Each series has one sample a minute, so a step of 60 is one core.
rule_files:
  - ../../deploy/rules.yml

tests:
  - name: a finding is added up over hosts, and only false sharing that lasts is told
    interval: 1m
    input_series:
      - series: c2c_finding_wasted_cpu_seconds_total{instance="a",id="1",object="stats",field="Stats.hits",verdict="false-sharing",executable="/opt/shop"}
        values: 0+42x60
      - series: c2c_finding_wasted_cpu_seconds_total{instance="b",id="1",object="stats",field="Stats.hits",verdict="mixed",executable="/opt/shop"}
        values: 0+42x60
      - series: c2c_finding_wasted_cpu_seconds_total{instance="a",id="2",field="total",verdict="true-sharing",executable="/opt/shop"}
        values: 0+600x60
      - series: c2c_finding_wasted_cpu_seconds_total{instance="a",id="3",field="small",verdict="false-sharing",executable="/opt/shop"}
        values: 0+30x60
      - series: c2c_finding_wasted_cpu_seconds_total{instance="a",id="4",field="burst",verdict="false-sharing",executable="/opt/shop"}
        values: 0x20 200+200x4 1000x40
    alert_rule_test:
      - eval_time: 20m
        alertname: FalseSharingWastesCores
      - eval_time: 45m
        alertname: FalseSharingWastesCores
        exp_alerts:
          - exp_labels: { severity: warning, id: "1", field: Stats.hits, executable: /opt/shop }
            exp_annotations:
              summary: /opt/shop wastes 1.4 cores on Stats.hits
              description: >-
                Another layout would save some or all of that. The page of an agent that has finding
                1 gives the fix.

  - name: a program is judged against its own time, across a restart of the agent, unless it hardly runs
    interval: 1m
    input_series:
      - series: c2c_profiled_cpu_seconds_total{instance="a",executable="/opt/shop"}
        values: 0+120x30 0+120x30
      - series: c2c_removable_cpu_seconds_total{instance="a",executable="/opt/shop"}
        values: 0+30x30 0+30x30
      - series: c2c_profiled_cpu_seconds_total{instance="a",executable="/opt/large"}
        values: 0+6000x60
      - series: c2c_removable_cpu_seconds_total{instance="a",executable="/opt/large"}
        values: 0+30x60
      - series: c2c_profiled_cpu_seconds_total{instance="a",executable="/opt/tiny"}
        values: 0+2x60
      - series: c2c_removable_cpu_seconds_total{instance="a",executable="/opt/tiny"}
        values: 0+1x60
    alert_rule_test:
      - eval_time: 40m
        alertname: FalseSharingSlowsProgram
        exp_alerts:
          - exp_labels: { severity: warning, executable: /opt/shop }
            exp_annotations:
              summary: False sharing takes 25% of the CPU time of /opt/shop

  - name: a blind agent and a dead one are told, and an idle one is not
    interval: 1m
    input_series:
      - series: c2c_blind_seconds_total{job="c2c-live",instance="a",reason="no-addresses"}
        values: 0+60x90
      - series: c2c_blind_seconds_total{job="c2c-live",instance="b",reason="idle"}
        values: 0+60x90
      - series: up{job="c2c-live",instance="b"}
        values: 1x90
      - series: up{job="c2c-live-kubernetes",instance="c"}
        values: 0x90
      - series: up{job="node",instance="d"}
        values: 0x90
    alert_rule_test:
      - eval_time: 80m
        alertname: C2cLiveCannotSee
        exp_alerts:
          - exp_labels: { severity: warning, job: c2c-live, instance: a, reason: no-addresses }
            exp_annotations:
              summary: c2c-live on a is blind (no-addresses), so its silence means nothing
              description: Its page gives the cause, and `c2c-live doctor` on that host gives the fix.
      - eval_time: 80m
        alertname: C2cLiveIsDown
        exp_alerts:
          - exp_labels: { severity: warning, job: c2c-live-kubernetes, instance: c }
            exp_annotations:
              summary: c2c-live on c cannot be scraped
