package cli

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"
)

// writeFlags belong to every command that writes documents.
type writeFlags struct {
	yes         bool
	maxDocs     int64
	runTime     time.Duration
	waitDrained bool
	metricsAddr string
	pushgateway string
	// part is for `run` alone.
	part partFlag
}

var writeFlagNames = []string{"yes", "max-docs", "run-time", "wait-drained", "metrics-addr", "pushgateway"}

func (f *writeFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask before writing")
	flags.Int64Var(&f.maxDocs, "max-docs", 0, "stop after changing exactly `N` more documents, in each job")
	flags.DurationVar(&f.runTime, "run-time", 0, "stop the whole run after the time `D`, such as 90s or 4h")
	flags.BoolVar(&f.waitDrained, "wait-drained", false, "exit only when the consumers have passed our last event")
	flags.StringVar(&f.metricsAddr, "metrics-addr", "", "serve the status page, /metrics and /healthz on `HOST:PORT`")
	flags.StringVar(&f.pushgateway, "pushgateway", "", "push the last metrics to the Pushgateway at `URL`")
	command.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case flags.Changed("max-docs") && f.maxDocs < 1:
			return fmt.Errorf("--max-docs is %d, and must be at least 1", f.maxDocs)
		case flags.Changed("run-time") && f.runTime <= 0:
			return fmt.Errorf("--run-time is %s, and must be more than 0", f.runTime)
		case flags.Changed("metrics-addr") && !isHostAndPort(f.metricsAddr):
			return fmt.Errorf("--metrics-addr is %q, and must be a host and a port, such as localhost:9464", f.metricsAddr)
		case flags.Changed("pushgateway") && !isHTTPURL(f.pushgateway):
			// Not quoted, since it may hold a password.
			return errors.New("--pushgateway must be an http or https URL, such as http://localhost:9091")
		}
		return nil
	}
}

func isHostAndPort(addr string) bool {
	_, port, err := net.SplitHostPort(addr)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return err == nil
}

func isHTTPURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}
