package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/controller/admin"
)

type aclsFlags struct {
	target
	cmd                    *cobra.Command
	topics, groups, txnIDs []string
	pattern                string
	allowed, allowedHosts  []string
	denied, deniedHosts    []string
	principals, operations []string
}

func aclsCommand() *cobra.Command {
	f := new(aclsFlags)
	f.cmd = &cobra.Command{
		Use:   "acls",
		Short: "List, add and remove ACLs",
		Example: "  rillog acls --data-dir data --add --allow-principal User:alice --producer --topic orders\n" +
			"  rillog acls --bootstrap-server localhost:9092 --command-config admin.properties --list",
		Args: noArguments,
		RunE: func(*cobra.Command, []string) error { return f.run() },
	}
	f.addFlags(f.cmd)
	addJSONFlag(f.cmd)
	flags := f.cmd.Flags()
	flags.Bool("list", false, "list ACLs")
	flags.Bool("add", false, "add ACLs")
	flags.Bool("remove", false, "remove ACLs")
	flags.Bool("force", false, "with --remove and no principal, remove all the ACLs of the resources")
	flags.StringArrayVar(&f.topics, "topic", nil, "a topic's `NAME`, or *")
	flags.StringArrayVar(&f.groups, "group", nil, "a group's `ID`, or *")
	flags.StringArrayVar(&f.txnIDs, "transactional-id", nil, "a transactional `ID`, or *")
	flags.Bool("cluster", false, "the cluster")
	flags.StringVar(&f.pattern, "resource-pattern-type", "literal", "`literal` or prefixed; to list and remove, also any or match")
	flags.StringArrayVar(&f.allowed, "allow-principal", nil, "allow `User:NAME`")
	flags.StringArrayVar(&f.allowedHosts, "allow-host", nil, "allow only from the `IP` address (default *)")
	flags.StringArrayVar(&f.denied, "deny-principal", nil, "deny `User:NAME`")
	flags.StringArrayVar(&f.deniedHosts, "deny-host", nil, "deny only from the `IP` address (default *)")
	flags.StringArrayVar(&f.principals, "principal", nil, "list only the ACLs of `User:NAME`")
	flags.StringArrayVar(&f.operations, "operation", nil, "`All` (the default), Read, Write, Create, Delete, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs or IdempotentWrite")
	flags.Bool("producer", false, "the operations of a producer: Write, Describe and Create on topics, Write and Describe on transactional ids")
	flags.Bool("consumer", false, "the operations of a consumer: Read and Describe on topics, Read on groups")
	return f.cmd
}

func (f *aclsFlags) run() error {
	changing := []string{"allow-principal", "allow-host", "deny-principal", "deny-host", "operation", "producer", "consumer"}
	action, err := actions{"list": {"principal"}, "add": changing, "remove": append(changing, "force")}.choose(f.cmd)
	if err != nil {
		return err
	}
	// In a filter, an empty value would match everything.
	if slices.Contains(slices.Concat(f.topics, f.groups, f.txnIDs, f.allowed, f.allowedHosts, f.denied, f.deniedHosts, f.principals), "") {
		return usagef("a name, principal or host is empty")
	}
	resources, err := f.resources(action)
	if err != nil {
		return err
	}
	if action == "list" {
		return f.administer(f.cmd, func(ctx context.Context, client *admin.Client) error { return f.list(ctx, client, resources) })
	}
	acls, err := f.acls(resources, action == "remove" && has(f.cmd, "force"))
	if err != nil {
		return err
	}
	return f.administer(f.cmd, func(ctx context.Context, client *admin.Client) (err error) {
		if action == "add" {
			err = client.CreateACLs(ctx, acls...)
		} else {
			acls, err = client.DeleteACLs(ctx, acls...)
		}
		if err != nil {
			return err
		}
		return f.print(acls)
	})
}

// resources returns ACLs with only those parts.
func (f *aclsFlags) resources(action string) (resources []admin.ACL, err error) {
	pattern, ok := map[string]admin.Pattern{"literal": admin.Literal, "prefixed": admin.Prefixed, "match": admin.Matching, "any": 0}[strings.ToLower(f.pattern)]
	if !ok || action == "add" && pattern < admin.Literal {
		return nil, usagef("--resource-pattern-type cannot be %q with --%s", f.pattern, action)
	}
	add := func(kind admin.ResourceType, pattern admin.Pattern, names ...string) {
		for _, name := range names {
			resources = append(resources, admin.ACL{Resource: kind, Name: name, Pattern: pattern})
		}
	}
	add(admin.OnTopic, pattern, f.topics...)
	add(admin.OnGroup, pattern, f.groups...)
	add(admin.OnTransactionalID, pattern, f.txnIDs...)
	if has(f.cmd, "cluster") {
		add(admin.OnCluster, admin.Literal, "kafka-cluster")
	}
	switch {
	case len(resources) > 0:
		return resources, nil
	case action == "list":
		return []admin.ACL{{}}, nil
	}
	return nil, usagef("--%s needs --topic, --group, --transactional-id or --cluster", action)
}

func (f *aclsFlags) acls(resources []admin.ACL, wholeResources bool) (acls []admin.ACL, err error) {
	switch {
	case len(f.allowedHosts) > 0 && len(f.allowed) == 0, len(f.deniedHosts) > 0 && len(f.denied) == 0:
		return nil, usagef("--allow-host needs --allow-principal, and --deny-host needs --deny-principal")
	case len(f.allowed)+len(f.denied) > 0:
	case wholeResources && len(given(f.cmd, "operation", "producer", "consumer")) == 0:
		return resources, nil
	default:
		return nil, usagef("give --allow-principal or --deny-principal; --remove --force without them removes all the ACLs of the resources")
	}
	for _, a := range resources {
		operations, err := f.operationsOn(a.Resource)
		if err != nil {
			return nil, err
		}
		add := func(permission admin.Permission, principals, hosts []string) {
			a.Permission = permission
			for _, a.Principal = range principals {
				for _, a.Host = range orElse(hosts, "*") {
					for _, a.Operation = range operations {
						acls = append(acls, a)
					}
				}
			}
		}
		add(admin.Allow, f.allowed, f.allowedHosts)
		add(admin.Deny, f.denied, f.deniedHosts)
	}
	return acls, nil
}

func orElse(values []string, fallback string) []string {
	if len(values) == 0 {
		return []string{fallback}
	}
	return values
}

func (f *aclsFlags) operationsOn(kind admin.ResourceType) (operations []admin.Operation, err error) {
	roles := given(f.cmd, "producer", "consumer")
	if len(roles) == 0 {
		for _, name := range orElse(f.operations, "All") {
			op, err := kmsg.ParseACLOperation(name)
			if err != nil || op == kmsg.ACLOperationAny {
				return nil, usagef("unknown --operation %q", name)
			}
			operations = append(operations, admin.Operation(op))
		}
		return operations, nil
	}
	switch {
	case len(f.operations) > 0 || len(f.denied) > 0:
		return nil, usagef("--%s cannot be combined with --operation or --deny-principal", roles[0])
	case len(f.topics) == 0 || has(f.cmd, "consumer") && len(f.groups) == 0:
		return nil, usagef("--producer needs --topic, and --consumer needs --topic and --group")
	}
	for _, role := range roles {
		operations = append(operations, map[string]map[admin.ResourceType][]admin.Operation{
			"producer": {admin.OnTopic: {admin.OpWrite, admin.OpDescribe, admin.OpCreate}, admin.OnTransactionalID: {admin.OpWrite, admin.OpDescribe}},
			"consumer": {admin.OnTopic: {admin.OpRead, admin.OpDescribe}, admin.OnGroup: {admin.OpRead}},
		}[role][kind]...)
	}
	if len(operations) == 0 {
		return nil, usagef("--%s has no operations on a resource of type %s", roles[0], kind)
	}
	slices.Sort(operations)
	return slices.Compact(operations), nil
}

func (f *aclsFlags) list(ctx context.Context, client *admin.Client, filters []admin.ACL) error {
	var acls []admin.ACL
	for _, filter := range filters {
		for _, filter.Principal = range orElse(f.principals, "") {
			found, err := client.ListACLs(ctx, filter)
			if err != nil {
				return err
			}
			acls = append(acls, slices.DeleteFunc(found, func(a admin.ACL) bool { return slices.Contains(acls, a) })...)
		}
	}
	return f.print(acls)
}

type aclRow struct {
	Resource   string `json:"resource_type"`
	Pattern    string `json:"pattern_type"`
	Name       string `json:"name"`
	Principal  string `json:"principal"`
	Host       string `json:"host"`
	Operation  string `json:"operation"`
	Permission string `json:"permission"`
}

func (f *aclsFlags) print(acls []admin.ACL) error {
	rows := make([]aclRow, len(acls))
	for i, a := range acls {
		rows[i] = aclRow{a.Resource.String(), a.Pattern.String(), a.Name, a.Principal, a.Host, a.Operation.String(), a.Permission.String()}
	}
	return printRows(f.cmd, "RESOURCE PATTERN NAME PRINCIPAL HOST OPERATION PERMISSION", rows, func(r aclRow) []string {
		return []string{r.Resource, r.Pattern, r.Name, r.Principal, r.Host, r.Operation, r.Permission}
	})
}
