// Package secure holds what both ends of a protected connection share: names,
// limits and Kafka's settings. It imports neither TLS nor SCRAM, which only the
// programs that use them should link.
package secure

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/conf"
)

// Protocol is one of Kafka's four security protocols.
type Protocol struct{ TLS, SASL bool }

// ParseProtocol reads a name in any case.
func ParseProtocol(name string) (Protocol, bool) {
	for _, p := range []Protocol{{}, {TLS: true}, {SASL: true}, {TLS: true, SASL: true}} {
		if strings.EqualFold(name, p.String()) {
			return p, true
		}
	}
	return Protocol{}, false
}

// Naming says what the principals of a listener with the protocol are.
func (p Protocol) Naming() Naming {
	if p.SASL {
		return UserNames
	}
	return Subjects
}

func (p Protocol) String() string {
	name := "PLAINTEXT"
	if p.TLS {
		name = "SSL"
	}
	if p.SASL {
		return "SASL_" + name
	}
	return name
}

// StandardAuthorizer is Kafka's class that applies the same ACLs.
const StandardAuthorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"

// ClientAuths lists the values of ssl.client.auth, from the least strict.
func ClientAuths() []string { return []string{"none", "requested", "required"} }

// Settings are properties by Kafka's names. Its methods remove those that they
// read, so that what is left can be refused. No error quotes a secret.
type Settings map[string]string

// Take removes all the keys, and returns the first value that is not empty.
func (s Settings) Take(keys ...string) (value string) {
	for _, key := range keys {
		value = cmp.Or(value, strings.TrimSpace(s[key]))
		delete(s, key)
	}
	return value
}

// TakeFiles reads the names that Java gives to PEM files, and librdkafka's.
func (s Settings) TakeFiles() (rillog.TLS, error) {
	for _, key := range []string{"ssl.keystore.type", "ssl.truststore.type"} {
		if kind := s.Take(key); kind != "" && !strings.EqualFold(kind, "PEM") {
			return rillog.TLS{}, fmt.Errorf("%s is %q, and only PEM is supported", key, kind)
		}
	}
	const hostCheck = "ssl.endpoint.identification.algorithm"
	_, given := s[hostCheck]
	algorithm := strings.ToLower(s.Take(hostCheck))
	if algorithm != "" && algorithm != "none" && algorithm != "https" {
		return rillog.TLS{}, fmt.Errorf("%s is %q, but must be https or empty", hostCheck, algorithm)
	}
	return rillog.TLS{
		CertFile: s.Take("ssl.keystore.location", "ssl.certificate.location"),
		KeyFile:  s.Take("ssl.key.location"),
		CAFile:   s.Take("ssl.truststore.location", "ssl.ca.location"),
		AnyHost:  given && algorithm != "https",
	}, nil
}

// TakeLogin reads a client's login, as Java or librdkafka gives it.
func (s Settings) TakeLogin() (rillog.Login, error) {
	options, err := ParseJAAS(s.Take("sasl.jaas.config"))
	return rillog.Login{
		Mechanism: rillog.Mechanism(strings.ToUpper(s.Take("sasl.mechanism", "sasl.mechanisms"))),
		User:      cmp.Or(s.Take("sasl.username"), options["username"]),
		Password:  rillog.Secret(cmp.Or(s.Take("sasl.password"), options["password"])),
		Token:     strings.EqualFold(options["tokenauth"], "true"),
	}, err
}

var (
	jaasModule = regexp.MustCompile(`^\s*\S*(?:Plain|Scram)LoginModule\s+(?i:required|requisite|sufficient|optional)\b`)
	jaasOption = regexp.MustCompile(`^\s+([^\s="';]+)\s*=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s"';]+)`)
	jaasEscape = regexp.MustCompile(`\\(["'\\])`)
)

// ParseJAAS returns the options of one login module. Empty text has none.
func ParseJAAS(text string) (map[string]string, error) {
	options := map[string]string{}
	if text == "" {
		return options, nil
	}
	head := jaasModule.FindString(text)
	for text = text[len(head):]; head != ""; {
		option := jaasOption.FindStringSubmatch(text)
		if option == nil {
			break
		}
		value := option[2]
		if value[0] == '"' || value[0] == '\'' {
			value = jaasEscape.ReplaceAllString(value[1:len(value)-1], "$1")
		}
		options[option[1]], text = value, text[len(option[0]):]
	}
	if head == "" || strings.TrimSpace(text) != ";" {
		return nil, errors.New(`sasl.jaas.config must read: PlainLoginModule (or ScramLoginModule) required NAME="VALUE" ... ;`)
	}
	return options, nil
}

// TakeValue removes the key, and stores its text in value unless that is empty. It is not for a secret.
func (s Settings) TakeValue(key string, value conf.Value) error {
	if text := s.Take(key); text != "" {
		return value.Set(key, text)
	}
	return nil
}

// The listeners that allow.unauthenticated can name.
const (
	KafkaListener = "kafka"
	RaftListener  = "raft"
	HTTPListener  = "http"
)

// OptInKey lists the listeners that may be beyond loopback without authentication.
const OptInKey = "allow.unauthenticated"

// OptsIn reports whether a value of OptInKey names the listener.
func OptsIn(list, listener string) (bool, error) {
	names := strings.Fields(strings.ReplaceAll(strings.ToLower(list), ",", " "))
	for _, name := range names {
		if name != KafkaListener && name != RaftListener && name != HTTPListener {
			return false, fmt.Errorf("%s must name the listeners that it opens, with commas between: %s, %s or %s", OptInKey, KafkaListener, RaftListener, HTTPListener)
		}
	}
	return slices.Contains(names, listener), nil
}

// Principals splits a list at its semicolons, since a subject has commas.
func Principals(list string) []string { return conf.List(list, ";") }
