# yaml-language-server: $schema=job.schema.json
#
# One of three purges that share a night; purge-access-logs.yaml has the command.
version: 1
name: purge-audit-logs

source:
  uri: ${MONGODB_URI}
  database: logs
  collection: audit
  max_connections: 5 # for the whole run, the driver's monitoring included
  filter: { legalHold: { $ne: true } } # these stay, however old

purge:
  by: createdAt # imported records have new ObjectIds; an index on this field spares reading the rest
  older_than: 7y
  archive: ./archive

guards:
  # The warehouse follows this collection, and will see each delete.
  kafka:
    brokers: ${KAFKA_BROKERS}
    topic: cdc.logs.audit
    groups: [warehouse]
    max_lag: 50000 # a delete counts as two records: its event and its tombstone
  disks:
    - { path: ./archive, min_free: 20GiB } # in place of the 5% that an archive leaves free

pace:
  windows: ["03:00-07:00"]
  timezone: Asia/Shanghai
