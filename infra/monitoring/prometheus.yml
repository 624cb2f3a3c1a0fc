global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # Each replica by its own address, since each counts its own requests.
  - job_name: radiofix
    authorization:
      credentials_file: /run/radiofix/token  # from prepare.py
    dns_sd_configs:
      - {names: [api], type: A, port: 3000, refresh_interval: 15s}
