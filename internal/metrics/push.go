package metrics

import (
	"context"
	"net/url"

	"github.com/prometheus/client_golang/prometheus/push"
)

// Push replaces the job's metrics in the Pushgateway at address, which may hold a user and password.
func (r *Run) Push(ctx context.Context, address string) error {
	u, err := url.Parse(address)
	if err != nil {
		return err
	}
	// The library quotes its URL in errors.
	login := u.User
	u.User = nil
	pusher := push.New(u.String(), "backfill").Grouping("instance", r.job).Collector(r)
	if login != nil {
		password, _ := login.Password()
		pusher.BasicAuth(login.Username(), password)
	}
	return pusher.PushContext(ctx)
}
