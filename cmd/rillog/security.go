package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/coordinator/raft"
	"github.com/rillog/rillog/internal/conf"
	"github.com/rillog/rillog/internal/secure"
)

// addClientFlags adds the flags that commandSettings reads.
func addClientFlags(cmd *cobra.Command) {
	cmd.Flags().String("command-config", "", "read client settings, such as TLS and SASL, from the properties `FILE`")
	cmd.Flags().StringArray("command-property", nil, "a client setting, `KEY=VALUE`, that overrides the file")
}

func commandSettings(cmd *cobra.Command) (map[string]string, error) {
	settings, err := readProperties(cmd.Flag("command-config").Value.String())
	if err != nil {
		return nil, err
	}
	var overrides map[string]string
	if values, ok := cmd.Flag("command-property").Value.(pflag.SliceValue); ok {
		overrides, err = pairs("command-property", values.GetSlice())
	}
	maps.Copy(settings, overrides)
	return settings, err
}

func isConnectionKey(key string) bool {
	return key == "security.protocol" || strings.HasPrefix(key, "ssl.") || strings.HasPrefix(key, "sasl.")
}

// connectionConfig reads how to connect. It leaves alone the keys that are not
// about security, so that one file serves every command.
func connectionConfig(settings secure.Settings) (cfg remote.Config, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w: %w", rillog.ErrInvalidConfig, err)
		}
	}()
	protocol, ok := secure.ParseProtocol(cmp.Or(settings.Take("security.protocol"), "PLAINTEXT"))
	if !ok {
		return cfg, errors.New("security.protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
	}
	if protocol.TLS {
		files, err := settings.TakeFiles()
		if cfg.TLS = &files; err != nil {
			return cfg, err
		}
	}
	if protocol.SASL {
		login, err := settings.TakeLogin()
		if err == nil && login.Mechanism == "" {
			err = fmt.Errorf("%s needs sasl.mechanism", protocol)
		}
		if cfg.Login = login; err != nil {
			return cfg, err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if isConnectionKey(key) {
			return cfg, fmt.Errorf("%s is not supported with security.protocol=%s", key, protocol)
		}
	}
	return cfg, nil
}

// takeRaftSecurity turns TLS on if the protocol of the node's listener says so.
// Without one, having a certificate and authorities does. The listener's own keys
// are removed; the general ones are left for the broker.
func takeRaftSecurity(cfg *raft.Config, settings secure.Settings, listeners []string) error {
	listener, protocol := orElse(listeners, "CONTROLLER")[0], ""
	for _, pair := range conf.CommaList(strings.ToUpper(settings["listener.security.protocol.map"])) {
		if name, mapped, _ := strings.Cut(strings.ReplaceAll(pair, " ", ""), ":"); name == listener {
			protocol = mapped
		}
	}
	view, own := maps.Clone(settings), []string(nil)
	for key := range settings {
		if rest, ok := strings.CutPrefix(key, "listener.name."+strings.ToLower(listener)+"."); ok && isConnectionKey(rest) {
			view[rest], own = settings.Take(key), append(own, rest)
		}
	}
	files, badFiles := view.TakeFiles()
	var badOptIn error
	cfg.AllowUnauthenticated, badOptIn = secure.OptsIn(view.Take(secure.OptInKey), secure.RaftListener)
	if err := cmp.Or(badFiles, badOptIn); err != nil {
		return fmt.Errorf("%w: %w", rillog.ErrInvalidConfig, err)
	}
	if protocol != "" && protocol != "PLAINTEXT" && protocol != "SSL" {
		return fmt.Errorf("%w: the listener %s needs %s, and raft connections are only PLAINTEXT or SSL", rillog.ErrInvalidConfig, listener, protocol)
	}
	if protocol == "SSL" || protocol == "" && (len(own) > 0 || files.CertFile != "" && files.CAFile != "") {
		cfg.TLS, cfg.Principals = &files, secure.Principals(view.Take("raft.principals", "broker.principals"))
		delete(settings, "raft.principals")
		delete(view, "ssl.client.auth") // it is always required
	}
	for _, key := range own {
		if _, unread := view[key]; unread || cfg.TLS == nil {
			return fmt.Errorf("%w: %s has no effect on the listener %s", rillog.ErrInvalidConfig, key, listener)
		}
	}
	return nil
}

// commandRaftSecurity is takeRaftSecurity for a command that acts as a node, from that node's settings.
func commandRaftSecurity(cmd *cobra.Command, cfg *raft.Config) error {
	settings, err := commandSettings(cmd)
	if err != nil {
		return err
	}
	return takeRaftSecurity(cfg, settings, conf.CommaList(strings.ToUpper(settings["controller.listener.names"])))
}

// listenIf binds an address only if check accepts it.
func listenIf(ctx context.Context, address string, check func(net.Addr) error) (net.Listener, error) {
	addr, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", address, err)
	}
	if err := check(addr); err != nil {
		return nil, err
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", addr.String())
}
