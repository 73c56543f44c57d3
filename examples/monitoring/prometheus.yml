# Scrapes `GSSR_TOKEN=$(cat gssr-token) gssr serve profile_out`. File names count from this file's folder.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: gssr
    authorization:
      credentials_file: gssr-token
    static_configs:
      - targets: ["127.0.0.1:8477"]
