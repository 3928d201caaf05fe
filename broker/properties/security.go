package properties

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/security"
	"github.com/rillog/rillog/internal/conf"
	"github.com/rillog/rillog/internal/secure"
)

// authorizers are Kafka's own, which apply the same ACLs.
var authorizers = []string{secure.StandardAuthorizer, "kafka.security.authorizer.AclAuthorizer"}

// parseSecurity reads the security keys for the listener. None is ignored: that
// would leave open a broker that its operator believes closed.
func (p *Parsed) parseSecurity(given map[string]string, listener endpoint) error {
	settings := securitySettings(given, listener.name)
	protocol, err := protocolFor(settings, listener)
	if err != nil {
		return err
	}
	s := new(security.Config)
	p.Security, p.Config.Security = s, s
	if protocol.TLS {
		err = takeTLS(s, settings)
	}
	if protocol.SASL {
		err = cmp.Or(err, takeSASL(s, settings))
	}
	if err = cmp.Or(err, takeTokens(&s.Tokens, settings), takeAuthorization(s, settings)); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		switch {
		case asksForNothing(key, settings[key]), key == "delegation.token.expiry.check.interval.ms":
			p.warn("%s is ignored", key)
		case strings.HasPrefix(key, listenerPrefix):
			return fmt.Errorf("%s is a security setting of a listener or mechanism that is not in use", key)
		case !protocol.TLS && strings.HasPrefix(key, "ssl."), !protocol.SASL && strings.Contains(key, "sasl."):
			return fmt.Errorf("%s is a security setting, but the listener's protocol is %s", key, protocol)
		default:
			return fmt.Errorf("%s is a security setting that Rillog does not support", key)
		}
	}
	return nil
}

// securitySettings lays the listener's own keys over the general ones.
func securitySettings(given map[string]string, listener string) secure.Settings {
	settings, own := secure.Settings{}, secure.Settings{}
	for key, value := range given {
		if !isSecurityKey(key) {
			continue
		}
		if rest, ok := strings.CutPrefix(key, listenerPrefix+strings.ToLower(listener)+"."); ok {
			own[rest] = value
		} else {
			settings[key] = value
		}
	}
	maps.Copy(settings, own)
	return settings
}

// protocolFor lets security.protocol decide if "listeners" is not given.
func protocolFor(settings secure.Settings, listener endpoint) (secure.Protocol, error) {
	protocol, decided := listener.protocol, listener.name != ""
	for _, key := range []string{"security.inter.broker.protocol", "security.protocol"} {
		name := settings.Take(key)
		switch asked, ok := secure.ParseProtocol(name); {
		case name == "":
		case !ok:
			return protocol, fmt.Errorf("%s is %q, but must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", key, name)
		case decided && asked != protocol:
			return protocol, fmt.Errorf("%s is %s, but a broker has one listener, and its protocol is %s", key, asked, protocol)
		default:
			protocol, decided = asked, true
		}
	}
	return protocol, nil
}

func takeTLS(s *security.Config, settings secure.Settings) error {
	files, err := settings.TakeFiles()
	s.TLS = &files
	s.ClientCerts = security.ClientCerts(slices.Index(secure.ClientAuths(), cmp.Or(strings.ToLower(settings.Take("ssl.client.auth")), "none")))
	if s.ClientCerts < 0 {
		return errors.New("ssl.client.auth must be none, requested or required")
	}
	return err
}

func takeSASL(s *security.Config, settings secure.Settings) error {
	enabled := conf.CommaList(strings.ToUpper(settings.Take("sasl.enabled.mechanisms")))
	if len(enabled) == 0 {
		return errors.New("a SASL listener needs sasl.enabled.mechanisms")
	}
	between := cmp.Or(strings.ToUpper(settings.Take("sasl.mechanism.inter.broker.protocol")), enabled[0])
	general := settings.Take("sasl.jaas.config")
	s.Users = map[string]rillog.Secret{}
	for _, mechanism := range enabled {
		s.Mechanisms = append(s.Mechanisms, rillog.Mechanism(mechanism))
		options, err := secure.ParseJAAS(cmp.Or(settings.Take(strings.ToLower(mechanism)+".sasl.jaas.config"), general))
		if err != nil {
			return err
		}
		if mechanism == between && options["username"]+options["password"] != "" {
			s.Login = rillog.Login{Mechanism: rillog.Mechanism(between), User: options["username"], Password: rillog.Secret(options["password"])}
		}
		for option, value := range options {
			name, isUser := strings.CutPrefix(option, "user_")
			switch old, seen := s.Users[name]; {
			case isUser && seen && string(old) != value:
				return fmt.Errorf("sasl.jaas.config gives %q two passwords", name)
			case isUser:
				s.Users[name] = rillog.Secret(value)
			case option != "username" && option != "password":
				return errors.New("sasl.jaas.config may have only the options username, password and user_NAME")
			}
		}
	}
	if !slices.Contains(enabled, between) {
		return fmt.Errorf("sasl.mechanism.inter.broker.protocol is %s, which is not among sasl.enabled.mechanisms", between)
	}
	return nil
}

func takeTokens(t *security.Tokens, settings secure.Settings) error {
	t.Secret = rillog.Secret(settings.Take("delegation.token.secret.key"))
	return cmp.Or(settings.TakeValue("delegation.token.max.lifetime.ms", conf.Millis(&t.MaxLifetime)),
		settings.TakeValue("delegation.token.expiry.time.ms", conf.Millis(&t.RenewPeriod)))
}

func takeAuthorization(s *security.Config, settings secure.Settings) error {
	class := settings.Take("authorizer.class.name")
	if s.ACLs = class != ""; s.ACLs && !slices.Contains(authorizers, class) {
		return fmt.Errorf("authorizer.class.name is %q, and only %s is supported", class, authorizers[0])
	}
	s.SuperUsers, s.Brokers = secure.Principals(settings.Take("super.users")), secure.Principals(settings.Take("broker.principals"))
	badOpen := settings.TakeValue("allow.everyone.if.no.acl.found", conf.Bool(&s.AllowIfNoACL))
	var badOptIn error
	s.AllowUnauthenticated, badOptIn = secure.OptsIn(settings.Take(secure.OptInKey), secure.KafkaListener)
	return cmp.Or(badOpen, badOptIn)
}
