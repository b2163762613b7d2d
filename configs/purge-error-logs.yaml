# yaml-language-server: $schema=job.schema.json
#
# One of three purges that share a night; purge-access-logs.yaml has the command.
version: 1
name: purge-error-logs

source:
  uri: ${MONGODB_URI}
  database: logs
  collection: error
  max_connections: 5 # for the whole run, the driver's monitoring included

purge:
  by: _id
  older_than: 90d
  archive: none # nobody wants these back, and it is faster; there is no undo

guards:
  kafka: none

pace:
  windows: ["03:00-07:00"]
  timezone: Asia/Shanghai
