# Add these to your own configuration, with your hosts as the targets.
rule_files:
  - rules.yml

scrape_configs:
  - job_name: c2c-live
    scrape_interval: 1m
    static_configs:
      - targets: ["localhost:9622"]
