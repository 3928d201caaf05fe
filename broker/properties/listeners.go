package properties

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rillog/rillog/internal/conf"
	"github.com/rillog/rillog/internal/secure"
)

const listenerPrefix = "listener.name."

// listenerKeys are read together, by parseListeners.
var listenerKeys = []string{"listeners", "advertised.listeners", "controller.listener.names", "listener.security.protocol.map"}

// endpoint is one NAME://HOST:PORT.
type endpoint struct {
	name, addr string
	protocol   secure.Protocol
}

// parseListeners picks the first listener that is meant for clients.
func (p *Parsed) parseListeners(given map[string]string) (used endpoint, err error) {
	protocols := map[string]string{}
	for _, pair := range conf.CommaList(strings.ToUpper(given["listener.security.protocol.map"])) {
		name, protocol, ok := strings.Cut(pair, ":")
		if !ok {
			return used, fmt.Errorf("listener.security.protocol.map has %q, which is not NAME:PROTOCOL", pair)
		}
		protocols[strings.TrimSpace(name)] = strings.TrimSpace(protocol)
	}
	controllers := conf.CommaList(strings.ToUpper(given["controller.listener.names"]))
	if len(controllers) > 0 {
		p.warn("controller.listener.names is ignored, and so are its listeners: the controller needs no port")
	}
	bound, err := clientEndpoints("listeners", given["listeners"], protocols, controllers)
	if err != nil {
		return used, err
	}
	advertised, err := clientEndpoints("advertised.listeners", given["advertised.listeners"], protocols, controllers)
	if err != nil {
		return used, err
	}
	if len(bound) > 0 {
		used, p.Listen = bound[0], bound[0].addr
		for _, extra := range bound[1:] {
			if extra.protocol != used.protocol {
				return used, fmt.Errorf("listener %s needs %s, but a broker has one listener, and its protocol is %s", extra.name, extra.protocol, used.protocol)
			}
			p.warn("listener %s is ignored: a broker has one listener, here %s", extra.name, bound[0].name)
		}
	}
	for _, e := range slices.Backward(advertised) {
		switch {
		case len(bound) == 0 || e.name == bound[0].name:
			p.Config.AdvertisedAddr = e.addr
		case !slices.ContainsFunc(bound, func(b endpoint) bool { return b.name == e.name }):
			return used, fmt.Errorf("advertised.listeners names %s, which is not among listeners", e.name)
		}
	}
	if len(bound) == 0 && len(advertised) > 0 {
		used = advertised[0]
	}
	return used, nil
}

func clientEndpoints(key, value string, protocols map[string]string, controllers []string) (found []endpoint, err error) {
	for _, item := range conf.CommaList(value) {
		name, addr, _ := strings.Cut(item, "://")
		if _, _, err := conf.SplitAddr(addr); err != nil {
			return nil, fmt.Errorf("%s has %q, which is not NAME://HOST:PORT", key, item)
		}
		name = strings.ToUpper(name)
		switch protocol, known := secure.ParseProtocol(cmp.Or(protocols[name], name)); {
		case slices.Contains(controllers, name):
		case known:
			found = append(found, endpoint{name, addr, protocol})
		default:
			return nil, fmt.Errorf("%s has %q, for which listener.security.protocol.map gives no known protocol", key, item)
		}
	}
	return found, nil
}
