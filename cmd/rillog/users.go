package main

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
)

type credentialRow struct {
	User       string           `json:"user"`
	Mechanism  rillog.Mechanism `json:"mechanism"`
	Iterations int              `json:"iterations"`
}

func (f *configsFlags) describeUsers(ctx context.Context, client *admin.Client) error {
	found, err := client.ListCredentials(ctx, slices.DeleteFunc([]string{f.name}, func(name string) bool { return name == "" })...)
	if err != nil {
		return err
	}
	rows := make([]credentialRow, len(found))
	for i, c := range found {
		rows[i] = credentialRow(c)
	}
	return printRows(f.cmd, "USER MECHANISM ITERATIONS", rows, func(r credentialRow) []string {
		return []string{r.User, string(r.Mechanism), strconv.Itoa(r.Iterations)}
	})
}

// scramSetting is one MECHANISM=[iterations=N,password=TEXT] of a list.
var scramSetting = regexp.MustCompile(`^\s*(SCRAM-SHA-(?:256|512))\s*=\s*\[(?:iterations=(\d{1,9}),)?password=([^\]]+)\]\s*(?:,|$)`)

// alterUser has its own parser, whose errors quote nothing.
func (f *configsFlags) alterUser(file map[string]string) error {
	lists := slices.Clone(f.added)
	for _, key := range slices.Sorted(maps.Keys(file)) {
		value := file[key]
		if !strings.HasPrefix(value, "[") {
			value = "[" + value + "]"
		}
		lists = append(lists, key+"="+value)
	}
	var settings [][]string
	for _, list := range lists {
		for first := true; first || list != ""; first = false {
			match := scramSetting.FindStringSubmatch(list)
			if match == nil {
				return usagef("a user's setting must read SCRAM-SHA-256=[iterations=N,password=TEXT], or SCRAM-SHA-512; iterations may be left out")
			}
			settings, list = append(settings, match), list[len(match[0]):]
		}
	}
	return f.administer(f.cmd, func(ctx context.Context, client *admin.Client) error {
		return each(f.cmd, []string{f.name}, "altered user", func(name string) error {
			for _, s := range settings {
				iterations, _ := strconv.Atoi(s[2]) // none gives the default
				if err := client.SetPassword(ctx, admin.Credential{User: name, Mechanism: rillog.Mechanism(s[1]), Iterations: iterations}, rillog.Secret(s[3])); err != nil {
					return err
				}
			}
			for _, mechanism := range f.deleted {
				if err := client.DeletePassword(ctx, name, rillog.Mechanism(strings.TrimSpace(mechanism))); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
