package mysql

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	driver "github.com/go-sql-driver/mysql"
)

const (
	uriForm     = "mysql://user:password@host:3306"
	defaultPort = "3306"
)

// The values of the URI's tls option.
const (
	tlsVerified   = "true"
	tlsOff        = "false"
	tlsUnverified = "skip-verify"
	tlsPreferred  = "preferred"
)

// address is a checked URI.
type address struct {
	user, password, host, port string
	tls, ca, cert, key         string
}

// CheckURI reports what is wrong with a URI, without reading the files that it names.
// No error quotes the URI, since a password with a stray @ or ? can end up in any part of it.
func CheckURI(uri string) error {
	_, err := parseAddress(uri)
	return err
}

// ParseURI reads mysql://user:password@host:3306?tls=true&tls_ca=FILE&tls_cert=FILE&tls_key=FILE.
// Without tls, a URI that names a file verifies the server, and any other uses TLS if it is offered.
func ParseURI(uri string) (*driver.Config, error) {
	a, err := parseAddress(uri)
	if err != nil {
		return nil, err
	}
	config := driver.NewConfig()
	config.Net, config.Addr, config.User, config.Passwd = "tcp", net.JoinHostPort(a.host, a.port), a.user, a.password
	config.Logger = &driver.NopLogger{}
	config.AllowFallbackToPlaintext = a.tls == tlsPreferred
	if a.tls != tlsOff {
		config.TLS, err = a.tlsConfig()
	}
	return config, err
}

func parseAddress(uri string) (address, error) {
	parsed, err := url.Parse(uri)
	if err != nil || parsed.Scheme != "mysql" || parsed.Opaque != "" || parsed.Fragment != "" {
		return address{}, errors.New("the URI is not of the form " + uriForm + "; percent-encode any of @ : / ? # % in the password")
	}
	a := address{user: parsed.User.Username(), host: parsed.Hostname(), port: cmp.Or(parsed.Port(), defaultPort)}
	a.password, _ = parsed.User.Password()
	port, _ := strconv.Atoi(a.port)
	switch {
	case a.user == "":
		return a, errors.New("the URI names no user; write " + uriForm)
	case a.host == "" || strings.Contains(a.host, ","):
		return a, errors.New("the URI must name one host, the one that takes writes; write " + uriForm)
	case port < 1 || port > 65535:
		return a, errors.New("the URI's port is not between 1 and 65535; write " + uriForm)
	case strings.Trim(parsed.Path, "/") != "":
		return a, errors.New("the URI has a path; leave it out, and name the database in source.database")
	}
	if err := a.readOptions(parsed.RawQuery); err != nil {
		return a, err
	}
	return a, a.settleTLS()
}

func (a *address) readOptions(query string) error {
	given, err := url.ParseQuery(query)
	if err != nil {
		return errors.New("the URI's options cannot be read; join them with &, and percent-encode their values")
	}
	options := map[string]*string{"tls": &a.tls, "tls_ca": &a.ca, "tls_cert": &a.cert, "tls_key": &a.key}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		option, known := options[name]
		if !known {
			return errors.New("the URI has an unknown option; only tls, tls_ca, tls_cert and tls_key are taken")
		}
		if len(given[name]) > 1 || given.Get(name) == "" {
			return fmt.Errorf("the URI's %s is empty or repeated; give it one value", name)
		}
		*option = given.Get(name)
	}
	return nil
}

func (a *address) settleTLS() error {
	if a.tls == "" {
		a.tls = tlsPreferred
		if a.ca != "" || a.cert != "" {
			a.tls = tlsVerified
		}
	}
	switch {
	case !slices.Contains([]string{tlsVerified, tlsOff, tlsUnverified, tlsPreferred}, a.tls):
		return errors.New("the URI's tls has an unknown value; use true, false, skip-verify or preferred")
	case (a.cert == "") != (a.key == ""):
		return errors.New("the URI has only one of tls_cert and tls_key; give both")
	case a.ca != "" && a.tls != tlsVerified:
		return fmt.Errorf("the URI's tls_ca would not be used with tls=%s; set tls=true", a.tls)
	case a.cert != "" && a.tls == tlsOff:
		return errors.New("the URI's tls_cert would not be used with tls=false; set tls=true")
	}
	return nil
}

func (a *address) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{ServerName: a.host, MinVersion: tls.VersionTLS12, InsecureSkipVerify: a.tls != tlsVerified}
	if a.ca != "" {
		authority, err := os.ReadFile(a.ca)
		if err != nil {
			return nil, fmt.Errorf("reading the URI's tls_ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authority) {
			return nil, fmt.Errorf("the URI's tls_ca, %s, holds no certificate; give a PEM file", a.ca)
		}
	}
	if a.cert != "" {
		pair, err := tls.LoadX509KeyPair(a.cert, a.key)
		if err != nil {
			return nil, fmt.Errorf("reading the URI's tls_cert and tls_key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
