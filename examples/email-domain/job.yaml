# go run ./examples/email-domain plan examples/email-domain/job.yaml
version: 1
name: email-domain
source:
  uri: ${MONGODB_URI}
  database: ${MONGODB_DATABASE}
  collection: customers
update:
  set:
    emailDomain: { go: domain }
guards:
  kafka: none # nothing captures this collection's changes
  database: { min_free_disk: 1GiB }
