# yaml-language-server: $schema=job.schema.json
#
# A new column must be filled in 300 million MySQL rows. Canal copies every
# changed row to Kafka, so a pace that is gentle on the database can still fill
# a broker's disk and leave the connector hours behind for every other table.
#
# This job sets no rate. It goes as fast as the slowest of the guards allows.
# Add the column first; `backfill plan` prints the ALTER TABLE.
version: 1
name: order-day

source:
  uri: ${MYSQL_URI}
  database: shop
  table: orders

update:
  set:
    # created_at is a DATETIME, which does not say what zone it was written in.
    created_day: { day_of: created_at, source_timezone: Asia/Shanghai, timezone: Asia/Shanghai }

guards:
  kafka:
    brokers: ["${KAFKA_BROKERS}"]
    topic: canal.shop.orders
    max_lag: 200000 # our rows that are not yet consumed, wherever they wait
    min_free_disk: 20% # on each broker, so the one with most partitions decides
  connector:
    max_delay: 1m
  database:
    max_replication_lag: 10s
  promql:
    # Canal's own view of its delay, in milliseconds. It idles at up to 15 s.
    - { name: canal-delay, url: "http://localhost:9090", query: "max(canal_instance_traffic_delay)", max: 60000 }
