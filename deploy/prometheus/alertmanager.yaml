# A sample. Every alert has the label backfill_job, so a prefix of the job's name finds its owner.
global:
  smtp_smarthost: mail.example.com:587
  smtp_from: alerts@example.com

route:
  receiver: on-call
  group_by: [alertname, backfill_job]
  routes:
    # Kafka's operators hear of a filling disk as well as the owner, never instead.
    - receiver: kafka-operators
      matchers: ['alertname =~ "BackfillBrokerDisk.*"']
      continue: true
    # One such route for each team.
    - receiver: tickets-team
      matchers: ['backfill_job =~ "work-order-.*"']
      routes:
        - receiver: tickets-pager
          matchers: ['severity = "critical"']
    # A job that nobody has claimed. The root's receiver would miss its disk alerts, which match above.
    - receiver: on-call
      matchers: ['backfill_job =~ ".+"']

receivers:
  - { name: on-call, email_configs: [{ to: on-call@example.com }] }
  - { name: kafka-operators, email_configs: [{ to: kafka@example.com }] }
  - { name: tickets-pager, email_configs: [{ to: tickets-pager@example.com }] }
  - { name: tickets-team, email_configs: [{ to: tickets@example.com }] }
