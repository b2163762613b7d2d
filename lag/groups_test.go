package lag

import (
	"testing"
	"time"
)

func TestAGroupsPaceCountsOnlyIntervalsInWhichItHadWork(t *testing.T) {
	var pace groupPace
	for _, commit := range []struct{ position, lag, awaited int64 }{
		{100, 900, 0},  // the first says nothing of how long it took
		{500, 500, 0},  // 400 of 900
		{900, 100, 0},  // 400 of 500
		{1000, 0, 900}, // all that there was
		{1200, 0, 700}, // 200, as they came from the connector
	} {
		pace.commit(time.Second, groupLag{position: commit.position, lag: commit.lag}, commit.awaited, false)
	}
	if pace.fed != (stint{800, 2 * time.Second}) || pace.starved != (stint{200, time.Second}) {
		t.Errorf("got %+v", pace)
	}
}
