// 300,000 work orders, ten seconds apart. A second run adds only what is missing.
const total = 300000;
const first = Date.UTC(2019, 3, 9);
for (let next = db.t_work_order.countDocuments(); next < total; ) {
  const batch = [];
  for (; next < total && batch.length < 5000; next++) {
    batch.push({ _id: next, oid: `VX${next}`, lastModifiedTime: new Date(first + next * 10000), views: 0 });
  }
  db.t_work_order.insertMany(batch);
}
