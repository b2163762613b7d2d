# yaml-language-server: $schema=job.schema.json
#
# Sixteen of 21 million access logs are over two years old. They may be deleted
# only at night and over five connections, which two other collections share:
#
#   backfill run purge-access-logs.yaml purge-audit-logs.yaml purge-error-logs.yaml
#
# The three take turns. Run the same command again for the next pass.
version: 1
name: purge-access-logs

source:
  uri: ${MONGODB_URI}
  database: logs
  collection: access
  max_connections: 5 # for the whole run, the driver's monitoring included

purge:
  by: _id # the time in the ObjectId, so no other index is needed
  older_than: 2y # each pass takes its cutoff when it begins
  archive: ./archive # a document is deleted only once it is durable here

guards:
  kafka: none # no connector copies these logs

pace:
  windows: ["03:00-07:00"]
  timezone: Asia/Shanghai
