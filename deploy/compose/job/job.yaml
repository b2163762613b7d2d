version: 1
name: work-order-day
source:
  uri: ${MONGODB_URI}
  database: tickets
  collection: t_work_order
update:
  set:
    lastModifiedDay: { day_of: lastModifiedTime, timezone: Asia/Shanghai }
guards:
  kafka:
    brokers: ${KAFKA_BROKERS}
    topic: cdc.tickets.t_work_order
    groups: [search-indexer]
    max_lag: 5000
    min_free_disk: 200MiB
  connector:
    max_delay: 30s
    url: ${CONNECT_URL}
    name: cdc
  database: { min_free_disk: 200MiB }
