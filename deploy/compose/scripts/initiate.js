// The health check: starts the replica set, and passes once it has a primary.
if (!db.hello().setName) {
  rs.initiate({ _id: "demo", members: [{ _id: 0, host: "mongo:27017" }] });
}
quit(db.hello().isWritablePrimary ? 0 : 1);
