# A sample, the same as deploy/prometheus/alertmanager.yaml. Provisioning a policy replaces
# the organisation's whole tree, so on a shared Grafana copy the routes into yours.
apiVersion: 1
contactPoints:
  - name: on-call
    receivers:
      - { uid: on-call, type: email, settings: { addresses: on-call@example.com } }
  - name: kafka-operators
    receivers:
      - { uid: kafka-operators, type: email, settings: { addresses: kafka@example.com } }
  - name: tickets-pager
    receivers:
      - { uid: tickets-pager, type: email, settings: { addresses: tickets-pager@example.com } }
  - name: tickets-team
    receivers:
      - { uid: tickets-team, type: email, settings: { addresses: tickets@example.com } }
policies:
  - receiver: on-call
    group_by: [alertname, backfill_job]
    routes:
      - receiver: kafka-operators
        object_matchers: [[alertname, "=~", "BackfillBrokerDisk.*"]]
        continue: true
      - receiver: tickets-team
        object_matchers: [[backfill_job, "=~", "work-order-.*"]]
        routes:
          - receiver: tickets-pager
            object_matchers: [[severity, "=", critical]]
      - receiver: on-call
        object_matchers: [[backfill_job, "=~", ".+"]]
