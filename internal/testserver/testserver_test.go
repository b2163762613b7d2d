package testserver

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestMain(m *testing.M) { Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSharedServersAreReady(t *testing.T) {
	_, err := SharedMongo(t).Database(t).Collection("c").InsertOne(t.Context(), bson.M{})
	check(t, err)
	SharedKafka(t).Topic(t, 3)
}
