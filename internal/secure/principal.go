package secure

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/rillog/rillog/internal/secure/dn"
)

// Anonymous is the principal of a client that has not said who it is.
const Anonymous = "User:ANONYMOUS"

// User is the principal of a user's name, or of a certificate's subject.
func User(name string) string { return "User:" + name }

// Naming says what a listener's principals are. The zero value is Subjects.
type Naming int8

// With SASL every principal is a user's name, also of a client that has a certificate.
const (
	Subjects Naming = iota
	UserNames
)

// Canonical is the spelling in which principals are compared. A subject has many, and a user's name only one.
func (n Naming) Canonical(principal string) string {
	if name, ok := strings.CutPrefix(principal, User("")); ok && n == Subjects {
		return User(dn.Canonical(name))
	}
	return principal
}

// Set holds the canonical spelling of each principal.
func (n Naming) Set(principals []string) map[string]bool {
	set := make(map[string]bool, len(principals))
	for _, p := range principals {
		set[n.Canonical(p)] = true
	}
	return set
}

// CheckPrincipals refuses a list with an entry that could match nobody, or anybody.
func CheckPrincipals(setting string, principals []string) error {
	for _, p := range principals {
		if name, ok := strings.CutPrefix(p, User("")); !ok || name == "" || name == "*" {
			return fmt.Errorf("%s has %q, which is not User:NAME", setting, p)
		}
	}
	return nil
}

// Exposed reports whether other machines may be able to reach a listener's
// address. A network that is not known here counts as reachable.
func Exposed(addr net.Addr) bool {
	if slices.Contains([]string{"unix", "unixpacket", "pipe", "bufconn", "sim"}, addr.Network()) {
		return false
	}
	at, err := netip.ParseAddrPort(addr.String())
	return err != nil || !at.Addr().Unmap().IsLoopback()
}
