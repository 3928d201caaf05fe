package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// usageError is a mistake in the arguments.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// otherSpellings maps the names that other releases of Kafka's tools use to ours.
func otherSpellings(flags *pflag.FlagSet, name string) pflag.NormalizedName {
	switch name {
	case "broker-list":
		if flags.Name() != "reassign" { // where it lists ids, as in Kafka's tool
			name = "bootstrap-server"
		}
	case "transactionalId":
		name = "transactional-id"
	case "whitelist":
		name = "include"
	case "reader-property", "formatter-property":
		name = "property"
	case "producer-property", "consumer-property":
		name = "command-property"
	case "producer.config", "consumer.config":
		name = "command-config"
	}
	return pflag.NormalizedName(name)
}

// given returns those of the flags that were used. A switch set to false was not.
func given(cmd *cobra.Command, names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		flag := cmd.Flag(name)
		return !flag.Changed || flag.Value.Type() == "bool" && flag.Value.String() == "false"
	})
}

func has(cmd *cobra.Command, name string) bool { return len(given(cmd, name)) > 0 }

// atMostOne returns the one of the flags that was used, or "".
func atMostOne(cmd *cobra.Command, names ...string) (string, error) {
	used := given(cmd, names...)
	if len(used) > 1 {
		return "", usagef("--%s cannot be combined with --%s", used[0], used[1])
	}
	return strings.Join(used, ""), nil
}

// exactlyOne returns the one of the flags that was used.
func exactlyOne(cmd *cobra.Command, names ...string) (string, error) {
	name, err := atMostOne(cmd, names...)
	if err == nil && name == "" {
		last := len(names) - 1
		if last == 0 {
			return "", usagef("--%s is required", names[0])
		}
		return "", usagef("give one of --%s or --%s", strings.Join(names[:last], ", --"), names[last])
	}
	return name, err
}

// actions maps each flag that picks what a command does to the flags that go with it.
type actions map[string][]string

// choose returns the action that was asked for. It refuses the flags of other
// actions, which would otherwise be ignored in silence.
func (a actions) choose(cmd *cobra.Command) (string, error) {
	names := slices.Sorted(maps.Keys(a))
	action, err := exactlyOne(cmd, names...)
	if err != nil {
		return "", err
	}
	for _, other := range names {
		for _, flag := range given(cmd, a[other]...) {
			if !slices.Contains(a[action], flag) {
				return "", usagef("--%s cannot be combined with --%s", flag, action)
			}
		}
	}
	return action, nil
}

// allowBare lets flags stand with or without a value, as in Kafka's tools.
// The flag parser leaves such a flag's value among the arguments.
func allowBare(cmd *cobra.Command, bareValue string, names ...string) {
	preceding := map[int]pflag.Value{} // by an argument's index, the bare flag before it
	for _, name := range names {
		flag := cmd.Flag(name)
		value := flag.Value
		flag.NoOptDefVal, flag.Value = bareValue, watchedValue{value, func(text string) {
			if text == bareValue {
				preceding[cmd.Flags().NArg()] = value
			}
		}}
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		for i, arg := range args {
			if preceding[i] == nil {
				return noArguments(cmd, args[i:])
			}
			if err := preceding[i].Set(arg); err != nil {
				return err
			}
		}
		return nil
	}
}

// watchedValue tells when the parser sets it.
type watchedValue struct {
	pflag.Value
	onSet func(text string)
}

func (v watchedValue) Set(text string) error {
	v.onSet(text)
	return v.Value.Set(text)
}

func noArguments(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usagef("unexpected argument %q", args[0])
	}
	return nil
}

// pairs parses the values of a KEY=VALUE flag. Values keep their spaces, and the last of a key wins.
func pairs(flag string, values []string) (map[string]string, error) {
	parsed := map[string]string{}
	for i, pair := range values {
		key, value, ok := strings.Cut(pair, "=")
		if key = strings.TrimSpace(key); !ok || key == "" {
			// The text is not quoted, since it may be a password.
			return nil, usagef("--%s needs KEY=VALUE, and its value number %d is not that", flag, i+1)
		}
		parsed[key] = value
	}
	return parsed, nil
}
