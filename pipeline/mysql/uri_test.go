package mysql_test

import (
	"strings"
	"testing"

	"example.com/backfill/internal/e2e/mysql/fixture"
	"example.com/backfill/pipeline/mysql"
)

func TestAURIGivesItsLoginAndTLSMode(t *testing.T) {
	config, err := mysql.ParseURI("mysql://me:p%40ss%2F@[::1]")
	fixture.Must(t, err)
	fixture.Equal(t, "login", config.User+" "+config.Passwd+" "+config.Addr, "me p@ss/ [::1]:3306")
	for options, want := range map[string][3]bool{
		"": {true, false, true}, "?tls=false": {}, "?tls=true": {true, true, false}, "?tls=skip-verify": {true, false, false},
	} {
		config, err := mysql.ParseURI("mysql://me@localhost:1" + options)
		fixture.Must(t, err)
		got := [3]bool{config.TLS != nil, config.TLS != nil && !config.TLS.InsecureSkipVerify, config.AllowFallbackToPlaintext}
		fixture.Equal(t, "encrypts, verifies and falls back under "+options, got, want)
	}
}

func TestABadURIIsExplainedWithoutItsPassword(t *testing.T) {
	for uri, want := range map[string]string{
		"me:hunter2@tcp(localhost:3306)/shop":                "not of the form",
		"mysql://me:hunter2#x@localhost":                     "percent-encode",
		"mysql://me:1?hunter2@localhost":                     "no user",
		"mysql://me:hunter2@localhost/shop":                  "source.database",
		"mysql://me:hunter2@a,b":                             "one host",
		"mysql://me:hunter2@localhost:99999":                 "port",
		"mysql://me:x@localhost?hunter2=1":                   "unknown option",
		"mysql://me:x@localhost?tls=hunter2":                 "unknown value",
		"mysql://me:hunter2@localhost?tls=true&tls=false":    "repeated",
		"mysql://me:hunter2@localhost?tls_cert=a":            "give both",
		"mysql://me:hunter2@localhost?tls=false&tls_ca=file": "would not be used",
	} {
		if err := mysql.CheckURI(uri); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", uri, err, want)
		}
	}
	fixture.Must(t, mysql.CheckURI("mysql://me@localhost?tls_ca=missing.pem"))
	if _, err := mysql.ParseURI("mysql://me@localhost?tls_ca=missing.pem"); err == nil {
		t.Error("a missing authority was accepted")
	}
}
