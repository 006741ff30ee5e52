# For the DaemonSet. Each series keeps its own `pod` and `container`, which are the workload's.
rule_files:
  - rules.yml

scrape_configs:
  - job_name: c2c-live-kubernetes
    scrape_interval: 1m
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - role: pod
            label: app.kubernetes.io/name=c2c-live
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: instance
