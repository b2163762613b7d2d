package main

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
	"go.mongodb.org/mongo-driver/v2/bson"

	"example.com/backfill/internal/testserver/seed"
)

const (
	scatteredDays = 1000
	dayUpdate     = "update: { set: { lastModifiedDay: { day_of: lastModifiedTime, timezone: Asia/Shanghai } } }\n"
	// The benchmark's own disk may be nearly full; the guard is still read.
	noKafka = "guards: { kafka: none, database: { min_free_disk: 1GiB } }\n"
)

func dayRace(name string, documents int) race {
	return race{
		name:    name,
		title:   fmt.Sprintf("add the day to %s work orders, with nothing holding the job", humanize.Comma(int64(documents))),
		prepare: seedWorkOrders(documents),
		check:   checkDays,
		contenders: []contender{
			{"one raw updateMany", timed(rawUpdateMany)},
			{"backfill", func(ctx context.Context, t *track) (lap, error) {
				return t.backfill(ctx, dayUpdate+noKafka, "run", "--yes")
			}},
		},
	}
}

func seedWorkOrders(documents int) func(context.Context, *track) error {
	return func(ctx context.Context, t *track) error {
		return seed.Insert(ctx, t.coll, documents, seed.WorkOrders(scatteredDays))
	}
}

func checkDays(ctx context.Context, t *track) error {
	wrong, err := seed.WrongDays(ctx, t.coll)
	if err == nil && wrong > 0 {
		err = fmt.Errorf("%d documents have the wrong day", wrong)
	}
	return err
}

func rawUpdateMany(ctx context.Context, t *track) error {
	_, err := t.coll.UpdateMany(ctx, bson.M{}, bson.A{bson.M{"$set": bson.M{"lastModifiedDay": seed.ShanghaiDay}}})
	return err
}
