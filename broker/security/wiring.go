package security

import (
	"crypto/tls"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/internal/authn"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/secure/clientauth"
	"github.com/rillog/rillog/internal/secure/tlsfiles"
)

// Policy implements broker.Security. It is wiring, and may change.
func (s Config) Policy() (broker.SecurityPolicy, error) {
	if err := s.check(); err != nil {
		return broker.SecurityPolicy{}, err
	}
	tokens := s.Tokens.withDefaults()
	return broker.SecurityPolicy{
		TokenSecret: tokens.Secret, TokenMaxLifetime: tokens.MaxLifetime, TokenRenewPeriod: tokens.RenewPeriod,
		TLS: s.protocol().TLS, SASL: s.protocol().SASL, Authorize: s.hasPrincipals(),
		MayBeExposed: s.protocol().SASL || s.ClientCerts == RequireClientCerts || s.AllowUnauthenticated,
		ACLs:         s.ACLs, AllowIfNoACL: s.AllowIfNoACL, SuperUsers: slices.Clone(s.SuperUsers),
		FixedUsers: slices.Collect(maps.Keys(s.fixedUsers())), Settings: s.describe(),
	}, nil
}

// Handshakes implements broker.Security. It is wiring, and may change.
func (s Config) Handshakes(view *metadata.View, logger *slog.Logger) (_ rillog.Authenticator, none rillog.Credentials, err error) {
	if s.protocol() == (secure.Protocol{}) {
		return nil, none, nil
	}
	cfg := authn.Config{
		ClientCerts: []tls.ClientAuthType{tls.NoClientCert, tls.VerifyClientCertIfGiven, tls.RequireAndVerifyClientCert}[s.ClientCerts],
		SASL:        s.mechanisms(), Users: s.fixedUsers(), Naming: s.protocol().Naming(),
		Peers: slices.Clone(s.Brokers), AllPeers: !s.hasPrincipals(), Tokens: s.Tokens.withDefaults(),
	}
	if s.TLS != nil {
		if cfg.TLS, err = tlsfiles.Load(*s.TLS, logger); err != nil {
			return nil, none, err
		}
	}
	if s.Login.User != "" {
		cfg.Peers = append(cfg.Peers, secure.User(s.Login.User))
	} else if !s.protocol().SASL {
		cfg.Peers = append(cfg.Peers, cfg.TLS.Principal())
	}
	authenticator, err := authn.New(cfg, view)
	if err != nil {
		return nil, none, err
	}
	return authenticator, clientauth.Credentials(cfg.TLS, s.Login), nil
}

// hasPrincipals reports whether clients can be told apart.
func (s Config) hasPrincipals() bool { return s.protocol().SASL || s.ClientCerts != NoClientCerts }

func (s Config) mechanisms() (names []string) {
	for _, m := range s.Mechanisms {
		names = append(names, string(m))
	}
	return names
}

// fixedUsers gives the passwords by name, with the broker's own.
func (s Config) fixedUsers() map[string]string {
	users := map[string]string{}
	for name, password := range s.Users {
		users[name] = string(password)
	}
	if s.Login.User != "" {
		users[s.Login.User] = string(s.Login.Password)
	}
	return users
}

// describe gives the settings that are in force, but no user or password.
func (s Config) describe() map[string]string {
	settings := map[string]string{}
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
	add("sasl.enabled.mechanisms", strings.Join(s.mechanisms(), ","), "")
	add("sasl.mechanism.inter.broker.protocol", string(s.Login.Mechanism), "")
	if s.ACLs {
		add("authorizer.class.name", secure.StandardAuthorizer, "")
	}
	add("super.users", strings.Join(s.SuperUsers, ";"), "")
	add("broker.principals", strings.Join(s.Brokers, ";"), "")
	add("allow.everyone.if.no.acl.found", strconv.FormatBool(s.AllowIfNoACL), "false")
	if tokens := s.Tokens.withDefaults(); tokens.Secret != "" {
		settings["delegation.token.max.lifetime.ms"] = strconv.FormatInt(tokens.MaxLifetime.Milliseconds(), 10)
		settings["delegation.token.expiry.time.ms"] = strconv.FormatInt(tokens.RenewPeriod.Milliseconds(), 10)
	}
	if s.AllowUnauthenticated {
		settings[secure.OptInKey] = secure.KafkaListener
	}
	return settings
}
