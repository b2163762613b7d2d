# yaml-language-server: $schema=job.schema.json
#
# A nightly export pages through work orders by oid within a range of
# lastModifiedTime. No index can serve both a range and another field's order,
# so each page examines far more keys than it returns.
#
# This job stores the day in a field of its own. The range becomes an equality,
# and { lastModifiedDay: 1, oid: 1 } then gives a page in one seek.
version: 1
name: work-order-day

source:
  uri: ${MONGODB_URI}
  database: tickets
  collection: t_work_order

update:
  set:
    # The first instant of the local day. A work order without the source field is skipped.
    lastModifiedDay: { day_of: lastModifiedTime, timezone: Asia/Shanghai }

indexes:
  # Built after the field is filled.
  - keys: { lastModifiedDay: 1, oid: 1 }
    # Explained before and after. The job fails if this query does not use the index.
    for_query:
      filter:
        lastModifiedDay: { $date: "2019-04-08T16:00:00Z" } # 9 April in Shanghai
        oid: { $gt: VXZ190 }
      sort: { oid: 1 }
      limit: 1000

guards:
  # Every change becomes an event on this topic, so the job goes at the consumer's pace.
  kafka:
    brokers: ${KAFKA_BROKERS} # host:port, or several with commas
    topic: cdc.tickets.t_work_order
    groups: [search-indexer]
    max_lag: 50000 # events not yet consumed, counting ours that have not reached the topic
    min_free_disk: 15% # on every broker
