package secure

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// Anonymous is the principal of a client that has not said who it is.
const Anonymous = "User:ANONYMOUS"

// User is the principal of a user's name, or of a certificate's subject.
func User(name string) string { return "User:" + name }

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
