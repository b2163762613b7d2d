package metrics

import (
	"context"
	"net/url"
	"strconv"

	"github.com/prometheus/client_golang/prometheus/push"
)

// Push replaces the job's metrics, or the part's, in the Pushgateway at address, which may hold a user and password.
func (r *Run) Push(ctx context.Context, address string) error {
	u, err := url.Parse(address)
	if err != nil {
		return err
	}
	// The library quotes its URL in errors.
	login := u.User
	u.User = nil
	instance := r.job
	if r.part.Count > 0 {
		instance += "/" + strconv.Itoa(r.part.Index)
	}
	pusher := push.New(u.String(), "backfill").Grouping("instance", instance).Collector(r)
	if login != nil {
		password, _ := login.Password()
		pusher.BasicAuth(login.Username(), password)
	}
	return pusher.PushContext(ctx)
}
