package mongo_test

import (
	"fmt"
	"testing"

	"example.com/backfill/internal/e2e/documents/fixture"
	"example.com/backfill/internal/testserver"
	"example.com/backfill/pipeline/mongodb"
	source "example.com/backfill/pipeline/source/mongo"
	"example.com/backfill/pipeline/source/sourcetest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	sourcetest.Run(t, func(t *testing.T, wanted []bool) (c sourcetest.Collection) {
		job := fixture.New(t, testserver.SharedMongo(t))
		job.Create(`"capped": false`)
		for i, want := range wanted {
			job.Insert(fmt.Sprintf(`{"_id": %d, "wanted": %t}`, i, want))
			c.Keys = append(c.Keys, mongodb.KeyOf(fixture.Value(fmt.Sprint(i))))
		}
		client, err := mongodb.Connect(t.Context(), job.URI)
		fixture.Must(t, err)
		t.Cleanup(client.Close)
		coll, err := client.Describe(t.Context(), job.DB.Name(), job.Coll.Name())
		fixture.Must(t, err)
		c.Scanner = source.NewScanner(coll, mongodb.Query{Filter: fixture.Doc(`{"wanted": true}`)})
		c.Delete = func(i int) {
			_, err := job.Coll.DeleteOne(t.Context(), mongodb.Doc("_id", i))
			fixture.Must(t, err)
		}
		c.Drop = func() { fixture.Must(t, job.Coll.Drop(t.Context())) }
		return c
	})
}
