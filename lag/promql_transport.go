package lag

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"
)

// maxPromReply holds tens of thousands of series.
const maxPromReply = 8 << 20

// promTransport logs in to a Prometheus server, and names the fix for a refusal.
type promTransport struct {
	cfg  PromQLConfig
	next http.RoundTripper
}

func newPromTransport(cfg PromQLConfig) (*promTransport, error) {
	trust := &tls.Config{}
	if cfg.CAFile != "" {
		authorities, err := os.ReadFile(cfg.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w; check the path", err)
		}
		if trust.RootCAs = x509.NewCertPool(); !trust.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("ca_file %s holds no PEM certificate; give a file with a BEGIN CERTIFICATE line", cfg.CAFile)
		}
	}
	// HTTP/1.1 drops a connection whose request timed out, so a dead one is not used again.
	t := &promTransport{cfg: cfg, next: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, IdleConnTimeout: time.Minute}}
	_, err := t.token()
	return t, err
}

func (t *promTransport) token() (string, error) {
	if t.cfg.BearerTokenFile == "" {
		return t.cfg.BearerToken, nil
	}
	content, err := os.ReadFile(filepath.Clean(t.cfg.BearerTokenFile))
	if err != nil {
		return "", fmt.Errorf("bearer_token_file: %w; check the path", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff"))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII }) {
		return "", fmt.Errorf("bearer_token_file %s is empty or holds more than a token; put the token alone in it, as UTF-8", t.cfg.BearerTokenFile)
	}
	return token, nil
}

func (t *promTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := t.token()
	if err != nil {
		return nil, accessError{err}
	}
	request = request.Clone(request.Context())
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	} else if t.cfg.Username != "" {
		request.SetBasicAuth(t.cfg.Username, t.cfg.Password)
	}
	response, err := t.next.RoundTrip(request)
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		return nil, accessError{fmt.Errorf("%w; set ca_file to the certificate of the server's authority", err)}
	}
	if err != nil {
		return nil, err
	}
	if fix := fixForStatus(request, response.StatusCode); fix != "" {
		_ = response.Body.Close()
		return nil, accessError{fmt.Errorf("the server answers %d %s; %s", response.StatusCode, http.StatusText(response.StatusCode), fix)}
	}
	response.Body = limitedBody{http.MaxBytesReader(nil, response.Body, maxPromReply)}
	return response, nil
}

// fixForStatus gives "" for the replies that the API client deals with.
func fixForStatus(request *http.Request, status int) string {
	switch {
	// The API client follows a forbidden POST with a GET.
	case status == http.StatusUnauthorized, status == http.StatusForbidden && request.Method == http.MethodGet:
		if request.Header.Get("Authorization") == "" {
			return "give username and password, bearer_token or bearer_token_file"
		}
		return "it refuses the login, so check the password or token, and that it may query"
	case status == http.StatusNotFound:
		return "set url to the server's base URL, with any path prefix and without /api/v1/query"
	case status/100 == 3:
		return "set url to where it redirects, since a login is sent to no other address"
	}
	return ""
}

// limitedBody rewords the limit's error, which speaks of a request.
type limitedBody struct{ io.ReadCloser }

func (b limitedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.As(err, new(*http.MaxBytesError)) {
		err = errors.New("the reply is larger than 8 MiB")
	}
	return n, err
}
