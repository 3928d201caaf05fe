package auth

import (
	"log/slog"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/wire"
)

// Plan is a broker's security settings, as package security hands them over. The zero value lets anyone in.
type Plan struct {
	Protocol secure.Protocol
	// MayBeExposed allows a listener that other machines can reach.
	MayBeExposed bool
	// Err is what is wrong with the settings. Describe and Start need it to be nil.
	Err error
	// Describe adds the settings that are in force. It may be nil.
	Describe func(settings map[string]string)
	// Start needs no disk but the TLS files, so that a mistake leaves nothing behind. It may be nil.
	Start func(*metadata.View, *slog.Logger) (Protection, error)
}

// Protection is what Plan.Start builds.
type Protection struct {
	// Credentials are for the connections to other brokers.
	Credentials wire.Credentials
	// Authenticator is nil for a listener with neither TLS nor SASL.
	Authenticator wire.Authenticator
	// Authorize wraps a handler in an Authorizer. It is nil if clients have no principals.
	Authorize func(wire.Handler) wire.Handler
	// ACLs, FixedUsers and Naming are those of Admin.
	ACLs       bool
	FixedUsers []string
	Naming     secure.Naming
}
