// The application's own traffic, which shares the topic with the job's.
for (let id = 0; ; id = (id + 1) % 1000) {
  db.t_work_order.updateOne({ _id: id }, { $inc: { views: 1 } });
  sleep(500);
}
