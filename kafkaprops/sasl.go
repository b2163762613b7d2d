package kafkaprops

import (
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
)

const jaasKey = "sasl.jaas.config"

type login struct{ user, password string }

func (f *file) mechanism() (sasl.Mechanism, error) {
	key, err := f.oneOf("sasl.mechanism", "sasl.mechanisms")
	if err != nil {
		return nil, err
	}
	if key == "" {
		return nil, f.refuse(protocolKey, "needs sasl.mechanism, whose default, GSSAPI, is not supported; set it to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	}
	name, err := f.choice(key, "PLAIN", scram.SHA256.Name(), scram.SHA512.Name())
	if err != nil {
		return nil, err
	}
	l, err := f.login(key)
	if err != nil {
		return nil, err
	}
	if name == "PLAIN" {
		return plain.Mechanism{Username: l.user, Password: l.password}, nil
	}
	algorithm := scram.SHA512
	if name == scram.SHA256.Name() {
		algorithm = scram.SHA256
	}
	mechanism, err := scram.Mechanism(algorithm, l.user, l.password)
	if err != nil { // It may quote the password.
		return nil, f.refuse(key, "is %s, which forbids a character in the user's name or password; look for a control character or a stray backslash", name)
	}
	return mechanism, nil
}

func (f *file) login(mechanismKey string) (login, error) {
	key, err := f.oneOf(jaasKey, "sasl.username")
	switch {
	case err != nil:
		return login{}, err
	case key == "":
		return login{}, f.refuse(mechanismKey, "needs a login; add sasl.jaas.config, or sasl.username and sasl.password (a separate JAAS file is not read)")
	case key == jaasKey:
		l, err := parseJAAS(f.get(key))
		if err != nil {
			return login{}, f.refuse(key, `%v; write org.apache.kafka.common.security.scram.ScramLoginModule required username="NAME" password="SECRET"; `+
				`with plain quotes, and with \ as the last character of each line that goes on`, err)
		}
		return l, nil
	case f.get("sasl.password") == "":
		return login{}, f.refuse(key, "needs sasl.password; add it")
	}
	return login{f.get(key), f.get("sasl.password")}, nil
}
