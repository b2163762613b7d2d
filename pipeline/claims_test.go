package pipeline

import "testing"

func TestAKeyIsInOneUnfinishedBatchAtATime(t *testing.T) {
	var named claims
	_, release := named.take([]Ref{{Key: "a"}, {Key: "b"}})
	if free, _ := named.take([]Ref{{Key: "b"}, {Key: "c"}}); len(free) != 1 || free[0].Key != "c" {
		t.Fatalf("the second batch has %v", free)
	}
	release()
	if free, _ := named.take([]Ref{{Key: "b"}, {Key: "c"}}); len(free) != 1 || free[0].Key != "b" {
		t.Fatalf("the third batch has %v", free)
	}
}
