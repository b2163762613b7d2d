package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"example.com/backfill/internal/statuspage"
	"example.com/backfill/internal/timeline"
)

const (
	// A regular reader is waited for this long at most, which covers Prometheus's default interval.
	maxLinger   = 70 * time.Second
	pushTimeout = 10 * time.Second
)

// server is what --metrics-addr serves.
type server struct {
	http            *http.Server
	scrapes, visits *reader
}

func (w *writing) serve() (*server, error) {
	if w.flags.metricsAddr == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", w.flags.metricsAddr)
	if err != nil {
		return nil, refusedError{fmt.Errorf("cannot serve on --metrics-addr: %w; choose another address", err)}
	}
	s := &server{scrapes: &reader{interval: maxLinger / 2}, visits: &reader{interval: time.Second}}
	page := statuspage.Handler(w.view)
	routes := http.NewServeMux()
	routes.Handle("GET /", page)
	routes.Handle("GET /status.json", s.visits.follow(page, func(r *http.Request) bool { return r.Referer() != "" }))
	routes.Handle("GET /metrics", s.scrapes.follow(w.measures.Handler(),
		func(r *http.Request) bool { return r.Header.Get("X-Prometheus-Scrape-Timeout-Seconds") != "" }))
	routes.HandleFunc("GET /healthz", func(out http.ResponseWriter, _ *http.Request) {
		// A held job is healthy, since a restart would lift no hold. A runner that has locked up hangs here.
		fmt.Fprintln(out, "ok", w.status().State)
	})
	s.http = &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			w.log.Error("metrics are no longer served", "error", err)
		}
	}()
	address := "http://" + listener.Addr().String()
	w.log.Info("serving metrics", "url", address+"/metrics", "page", address+"/")
	return s, nil
}

func (w *writing) view() statuspage.View {
	points := []timeline.Point{}
	if line := w.timeline.Load(); line != nil {
		points = line.Points()
	}
	status := w.status()
	status.Detail = w.redact(status.Detail)
	return statuspage.NewView(status, w.guards().Readings, points)
}

// signOff lets those who watch the run see how it ended, so that they can tell that from a crash.
func (w *writing) signOff(exitCode int) {
	if w.measures == nil {
		return
	}
	// A runner that was turned away says nothing of the job, which is another's.
	if exitCode != exitHeld {
		w.measures.End(exitCode)
		w.push()
	}
	if w.server == nil {
		return
	}
	scraped, visited := w.server.scrapes.next(), w.server.visits.next()
	if !scraped(0) {
		w.log.Info("waiting for Prometheus to scrape the last metrics")
	}
	scraped(maxLinger)
	visited(maxLinger)
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = w.server.http.Shutdown(ctx) // the process is about to end
}

func (w *writing) push() {
	if w.flags.pushgateway == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), pushTimeout)
	defer cancel()
	if err := w.measures.Push(ctx, w.flags.pushgateway); err != nil {
		w.log.Error("the last metrics were not pushed; check --pushgateway", "error", err)
	}
}

// reader is somebody who fetches one path at intervals.
type reader struct {
	mu       sync.Mutex
	last     time.Time
	interval time.Duration
	waiting  chan struct{}
}

func (r *reader) follow(handler http.Handler, isRegular func(*http.Request) bool) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		if isRegular(request) {
			r.arrive()
		}
		handler.ServeHTTP(out, request)
	})
}

func (r *reader) arrive() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.last.IsZero() {
		r.interval = time.Since(r.last)
	}
	r.last = time.Now()
	if r.waiting != nil {
		close(r.waiting)
		r.waiting = nil
	}
}

// next returns a function that waits, up to a limit, for the first fetch after this call. It
// reports whether there is nothing more to wait for, as when the reader is overdue or never came.
func (r *reader) next() func(limit time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	fetched, overdue := make(chan struct{}), r.last.Add(2*r.interval)
	r.waiting = fetched
	return func(limit time.Duration) bool {
		select {
		case <-fetched:
			return true
		case <-time.After(min(limit, time.Until(overdue))):
			return time.Now().After(overdue)
		}
	}
}
