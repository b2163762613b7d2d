package mysql

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"
)

func TestACertificateForAnotherNameIsNotBlamedOnItsAuthority(t *testing.T) {
	mismatch := x509.HostnameError{Certificate: &x509.Certificate{DNSNames: []string{"db.example.com"}}, Host: "other.example.com"}
	said := explainFirstContact(&tls.CertificateVerificationError{Err: mismatch}).Error()
	if strings.Contains(said, "tls_ca") || !strings.Contains(said, "host name") {
		t.Error(said)
	}
}
