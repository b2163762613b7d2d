package lag

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/saslauthenticate"
	"github.com/segmentio/kafka-go/protocol/saslhandshake"
	"github.com/segmentio/kafka-go/sasl"
)

// accessError is a broker that answers but does not let us in, or that we do not trust. It names its fix.
type accessError struct{ error }

func denied(format string, args ...any) error {
	return accessError{fmt.Errorf(format+" in the file at guards.kafka.properties", args...)}
}

// login authenticates a new connection. A broker that expires the session
// (connections.max.reauth.ms) closes the connection, and send then opens another.
func (c *brokerConn) login(ctx context.Context, mechanism sasl.Mechanism) error {
	offer, err := roundTrip[*saslhandshake.Response](ctx, c, &saslhandshake.Request{Mechanism: mechanism.Name()})
	if err != nil {
		return err
	}
	switch err := codeError(offer.ErrorCode); {
	case errors.Is(err, kafka.UnsupportedSASLMechanism):
		return denied("the broker takes %s and not %s; change sasl.mechanism", strings.Join(offer.Mechanisms, ", "), mechanism.Name())
	case errors.Is(err, kafka.IllegalSASLState):
		return denied("this listener takes no SASL login; use another port, or change security.protocol")
	case err != nil:
		return err
	}
	session, message, err := mechanism.Start(ctx)
	for done := false; err == nil && !done; {
		var reply *saslauthenticate.Response
		if reply, err = roundTrip[*saslauthenticate.Response](ctx, c, &saslauthenticate.Request{AuthBytes: message}); err != nil {
			return err
		}
		if reply.ErrorCode != 0 {
			return denied("the broker refused the %s login (%s); check the user and password", mechanism.Name(), kafka.Error(reply.ErrorCode).Title())
		}
		done, message, err = session.Next(ctx, reply.AuthBytes)
	}
	return err
}

// explain adds the likely fix to the failure of a new connection.
func (c *cluster) explain(err error) error {
	network, _ := errors.AsType[*net.OpError](err)
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
	switch {
	case errors.As(err, new(x509.HostnameError)):
		return denied("%w; give the broker a certificate with that alternative name, or set ssl.endpoint.identification.algorithm to nothing", err)
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return denied("%w; set ssl.truststore.location to a store with the broker's authority", err)
	case errors.As(err, new(tls.RecordHeaderError)):
		return denied("this listener does not speak TLS; use another port, or change security.protocol")
	case network != nil && network.Op == "remote error": // crypto/tls's name for an alert
		return denied("the broker refused the TLS connection (%w); check ssl.keystore.location, its certificate's issuer and dates, and ssl.enabled.protocols", err)
	case hungUp:
		// A broker hangs up on the wrong protocol, but so does one that is stopping.
		return fmt.Errorf("the broker hung up on %s (%w); if it is running, match security.protocol and any client certificate "+
			"to this listener, in the file at guards.kafka.properties", c.protocol(), err)
	}
	return err
}

func (c *cluster) protocol() string {
	name := "PLAINTEXT"
	if c.tls != nil {
		name = "SSL"
	}
	if c.sasl != nil {
		name = "SASL_" + name
	}
	return name
}
