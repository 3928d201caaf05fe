package security

import (
	"crypto/tls"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rillog/rillog/broker/internal/auth"
	"github.com/rillog/rillog/broker/internal/door"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/secure/proof"
	"github.com/rillog/rillog/internal/secure/tlsfiles"
	"github.com/rillog/rillog/internal/wire"
)

// Apply implements broker.Security. It is Rillog's own wiring, and not for applications.
func (s Config) Apply(plan *auth.Plan) {
	*plan = auth.Plan{
		Protocol:     s.protocol(),
		MayBeExposed: len(s.Mechanisms) > 0 || s.ClientCerts == RequireClientCerts || s.AllowUnauthenticated,
		Err:          s.check(),
		Describe:     s.describe,
		Start:        s.start,
	}
}

func (s Config) start(view *metadata.View, logger *slog.Logger) (p auth.Protection, err error) {
	entry := door.Entry{
		ClientCerts: []tls.ClientAuthType{tls.NoClientCert, tls.VerifyClientCertIfGiven, tls.RequireAndVerifyClientCert}[s.ClientCerts],
		Users:       map[string]string{}, Peers: slices.Clone(s.Brokers),
	}
	if s.TLS != nil {
		if entry.TLS, err = tlsfiles.Load(secure.Files(*s.TLS), logger); err != nil {
			return p, err
		}
	}
	for _, m := range s.Mechanisms {
		entry.SASL = append(entry.SASL, string(m))
	}
	for name, password := range s.Users {
		entry.Users[name] = string(password)
	}
	if s.Login.User != "" {
		entry.Users[s.Login.User], entry.Peers = string(s.Login.Password), append(entry.Peers, secure.User(s.Login.User))
	} else if s.TLS != nil && len(s.Mechanisms) == 0 {
		entry.Peers = append(entry.Peers, entry.TLS.Principal())
	}
	p.Credentials = proof.Credentials(entry.TLS, s.login())
	p.ACLs, p.FixedUsers = s.ACLs, slices.Collect(maps.Keys(entry.Users))
	p.Naming = entry.Naming()
	if entry.Identifies() {
		policy := auth.Policy{Naming: p.Naming, ACLs: s.ACLs, SuperUsers: slices.Clone(s.SuperUsers), OpenIfNoACL: s.AllowIfNoACL}
		p.Authorize = func(inner wire.Handler) wire.Handler { return auth.NewAuthorizer(inner, policy, view, logger) }
	}
	if s.protocol() != (secure.Protocol{}) {
		p.Authenticator, err = door.NewGuard(entry, view)
	}
	return p, err
}

// describe adds the settings that are in force, but no user or password.
func (s Config) describe(settings map[string]string) {
	add := func(key, value, unset string) {
		if value != unset {
			settings[key] = value
		}
	}
	if s.TLS != nil {
		add("ssl.keystore.location", s.TLS.CertFile, "")
		add("ssl.key.location", s.TLS.KeyFile, "")
		add("ssl.truststore.location", s.TLS.CAFile, "")
		add("ssl.client.auth", secure.ClientAuths()[s.ClientCerts], "")
	}
	var mechanisms []string
	for _, m := range s.Mechanisms {
		mechanisms = append(mechanisms, string(m))
	}
	add("sasl.enabled.mechanisms", strings.Join(mechanisms, ","), "")
	add("sasl.mechanism.inter.broker.protocol", string(s.Login.Mechanism), "")
	if s.ACLs {
		add("authorizer.class.name", secure.StandardAuthorizer, "")
	}
	add("super.users", strings.Join(s.SuperUsers, ";"), "")
	add("broker.principals", strings.Join(s.Brokers, ";"), "")
	add("allow.everyone.if.no.acl.found", strconv.FormatBool(s.AllowIfNoACL), "false")
	if s.AllowUnauthenticated {
		settings[secure.OptInKey] = secure.KafkaListener
	}
}
