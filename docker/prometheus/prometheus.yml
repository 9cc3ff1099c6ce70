global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: polaract
    authorization:
      credentials_file: /secrets/token
    static_configs:
      - targets: ["polaract:8000"]
