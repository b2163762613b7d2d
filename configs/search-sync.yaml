# yaml-language-server: $schema=job.schema.json
#
# Clean 3.5 million crawled pages and send them to Solr. The scan pages by _id, so
# its last batch costs what its first did, and it resumes from its checkpoint.
# Pages that the crawler changes or deletes meanwhile are sent again or removed.
#
# Create the Solr collection first, with the fields url, title, body and fetched.
version: 1
name: pages-to-solr

source:
  uri: ${MONGODB_URI}
  database: crawler
  collection: pages
  filter: { status: 200 }
  # read_from: secondary

sync:
  to:
    solr: { url: "http://localhost:8983/solr", collection: pages }
  fields:
    url:
    title: { clean: [trim] }
    body: { from: page.html, clean: [strip_html, collapse_space] }
    fetched: fetchedAt
  follow: false # true: keep the index up to date after the scan, until stopped
