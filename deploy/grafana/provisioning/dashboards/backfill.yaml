apiVersion: 1
providers:
  - name: backfill
    folder: Backfill
    type: file
    options: { path: /etc/grafana/dashboards }
