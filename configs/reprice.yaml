# yaml-language-server: $schema=job.schema.json
#
# Turn prices from euros into cents. The job reads the field that it writes, so
# applying it twice would multiply by 10,000. priceUnit is its marker: the write
# that changes the price also sets it, and the filter leaves out documents that have it.
#
# Deploy the application that writes cents together with priceUnit first.
version: 1
name: price-in-cents

source:
  uri: ${MONGODB_URI}
  database: shop
  collection: products
  filter:
    price: { $type: number }
    priceUnit: { $ne: cents }

update:
  set:
    price: { expr: { $toLong: { $round: [{ $multiply: [$price, 100] }, 0] } } }
    priceUnit: { value: cents }

guards:
  kafka: none # nothing captures this collection's changes

pace:
  max_rate: 2000 # documents a second
