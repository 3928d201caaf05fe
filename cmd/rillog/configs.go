package main

import (
	"context"
	"maps"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog/controller/admin"
)

// The values of --entity-type.
const (
	entityTopics  = "topics"
	entityBrokers = "brokers"
	entityUsers   = "users"
)

// allBrokers is Kafka's name for the entity whose settings every broker inherits.
const allBrokers = "<default>"

type configsFlags struct {
	target
	cmd            *cobra.Command
	kind, name     string
	addFile        string
	added, deleted []string
}

type settingView struct {
	EntityType string       `json:"entity_type"`
	EntityName string       `json:"entity_name"`
	Name       string       `json:"name"`
	Value      string       `json:"value"`
	Source     admin.Source `json:"source"`
	Sensitive  bool         `json:"sensitive"`
}

func configsCommand() *cobra.Command {
	f := new(configsFlags)
	f.cmd = &cobra.Command{
		Use:   "configs",
		Short: "Show and change the settings of topics and brokers, and the passwords of users",
		Example: "  rillog configs --data-dir data --describe --topic orders --all\n" +
			"  rillog configs --data-dir data --alter --topic orders --add-config 'retention.ms=-1,cleanup.policy=[compact,delete]'\n" +
			"  rillog configs --bootstrap-server localhost:9092 --alter --broker-defaults --add-config min.insync.replicas=1\n" +
			"  rillog configs --data-dir data --alter --user alice --add-config 'SCRAM-SHA-512=[password=TEXT]'",
		Args: noArguments,
		RunE: func(*cobra.Command, []string) error { return f.run() },
	}
	f.addFlags(f.cmd)
	addJSONFlag(f.cmd)
	flags := f.cmd.Flags()
	flags.Bool("describe", false, "show settings")
	flags.Bool("alter", false, "change settings")
	flags.Bool("all", false, "show inherited and default values too")
	flags.StringVar(&f.kind, "entity-type", "", "`topics`, brokers or users")
	flags.StringVar(&f.name, "entity-name", "", "a topic's or user's `NAME`, or a broker's id (default: all)")
	flags.StringVar(&f.name, "topic", "", "short for --entity-type topics --entity-name `NAME`")
	flags.StringVar(&f.name, "broker", "", "short for --entity-type brokers --entity-name `ID`")
	flags.StringVar(&f.name, "user", "", "short for --entity-type users --entity-name `NAME`")
	flags.Bool("entity-default", false, "with --entity-type brokers, the settings of all brokers at once")
	flags.Bool("broker-defaults", false, "short for --entity-type brokers --entity-default")
	flags.StringArrayVar(&f.added, "add-config", nil, "set `KEY=VALUE`,...; put a value with commas in [brackets]")
	flags.StringVar(&f.addFile, "add-config-file", "", "set what the properties `FILE` holds")
	flags.StringSliceVar(&f.deleted, "delete-config", nil, "return `KEY`,... to the default")
	return f.cmd
}

func (f *configsFlags) run() error {
	action, err := actions{"describe": {"all"}, "alter": {"add-config", "add-config-file", "delete-config"}}.choose(f.cmd)
	if err != nil {
		return err
	}
	selector, err := exactlyOne(f.cmd, "entity-type", "topic", "user", "broker", "broker-defaults")
	if err != nil {
		return err
	}
	naming, err := atMostOne(f.cmd, "entity-name", "entity-default", "topic", "user", "broker", "broker-defaults")
	if selector != "entity-type" {
		f.kind = strings.TrimSuffix(selector, "-defaults") + "s"
	}
	if naming == "entity-default" || naming == "broker-defaults" {
		f.name = allBrokers
	}
	switch {
	case err != nil:
		return err
	case f.kind != entityTopics && f.kind != entityBrokers && f.kind != entityUsers:
		return usagef("--entity-type is %q but must be topics, brokers or users", f.kind)
	case naming != "" && f.name == "":
		return usagef("--%s is empty", naming)
	case naming == "entity-default" && f.kind != entityBrokers:
		return usagef("--entity-default needs --entity-type brokers")
	case action == "describe" && f.kind == entityUsers:
		return f.administer(f.cmd, f.describeUsers)
	case action == "describe":
		return f.administer(f.cmd, f.describe)
	case f.name == "":
		return usagef("--alter needs --entity-name")
	}
	return f.alter()
}

func (f *configsFlags) alter() error {
	if len(given(f.cmd, "add-config", "add-config-file", "delete-config")) == 0 {
		return usagef("--alter needs --add-config, --add-config-file or --delete-config")
	}
	settings, err := readProperties(f.addFile)
	if err != nil {
		return err
	}
	if f.kind == entityUsers {
		return f.alterUser(settings)
	}
	for _, list := range f.added {
		added, err := parseSettingList(list)
		if err != nil {
			return err
		}
		maps.Copy(settings, added)
	}
	for i, name := range f.deleted {
		f.deleted[i] = strings.TrimSpace(name)
	}
	return f.administer(f.cmd, func(ctx context.Context, client *admin.Client) error {
		return each(f.cmd, []string{f.name}, "altered "+strings.TrimSuffix(f.kind, "s"), func(name string) error {
			if f.kind == entityTopics {
				return client.ReconfigureTopic(ctx, name, settings, f.deleted...)
			}
			if name == allBrokers {
				return client.ReconfigureCluster(ctx, settings, f.deleted...)
			}
			id, err := brokerID(name)
			if err != nil {
				return err
			}
			return client.ReconfigureBroker(ctx, id, settings, f.deleted...)
		})
	})
}

// parseSettingList reads k1=v1,k2=[a,b].
func parseSettingList(list string) (map[string]string, error) {
	bracketed := false
	var items []string
	for piece := range strings.SplitSeq(list, ",") {
		if bracketed {
			items[len(items)-1] += "," + piece
		} else {
			items = append(items, piece)
		}
		last := items[len(items)-1]
		bracketed = strings.Count(last, "[") > strings.Count(last, "]")
	}
	if bracketed {
		return nil, usagef("--add-config %q lacks a ]", list)
	}
	settings, err := pairs("add-config", items)
	if err != nil {
		return nil, usagef("%v; put a value with commas in [brackets]", err)
	}
	for key, value := range settings {
		settings[key] = strings.Trim(value, " []")
	}
	return settings, nil
}

func (f *configsFlags) describe(ctx context.Context, client *admin.Client) error {
	names, err := f.entities(ctx, client)
	if err != nil {
		return err
	}
	var rows []settingView
	for _, name := range names {
		settings, err := f.settings(ctx, client, name)
		if err != nil {
			return err
		}
		for _, s := range settings {
			own := s.Source == admin.SourceTopic || f.kind == entityBrokers && s.Source != admin.SourceDefault
			if own || has(f.cmd, "all") {
				rows = append(rows, settingView{f.kind, name, s.Name, s.Value, s.Source, s.Sensitive})
			}
		}
	}
	entity := strings.ToUpper(strings.TrimSuffix(f.kind, "s"))
	return printRows(f.cmd, entity+" NAME SOURCE VALUE", rows, func(s settingView) []string {
		if s.Sensitive {
			s.Value = "(hidden)"
		}
		return []string{s.EntityName, s.Name, string(s.Source), s.Value}
	})
}

func (f *configsFlags) entities(ctx context.Context, client *admin.Client) ([]string, error) {
	switch {
	case f.name != "":
		return []string{f.name}, nil
	case f.kind == entityTopics:
		return client.ListTopics(ctx)
	}
	brokers, err := client.ListBrokers(ctx)
	var ids []string
	for _, b := range brokers {
		ids = append(ids, number(b.ID))
	}
	return ids, err
}

func (f *configsFlags) settings(ctx context.Context, client *admin.Client, name string) ([]admin.Setting, error) {
	if f.kind == entityTopics {
		return client.TopicSettings(ctx, name)
	}
	if name == allBrokers {
		return client.ClusterSettings(ctx)
	}
	id, err := brokerID(name)
	if err != nil {
		return nil, err
	}
	return client.BrokerSettings(ctx, id)
}

func brokerID(name string) (int32, error) {
	id, err := strconv.ParseInt(name, 10, 32)
	if err != nil {
		return 0, usagef("a broker's id is a number, not %q", name)
	}
	return int32(id), nil
}
