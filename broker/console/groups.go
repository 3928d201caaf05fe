package console

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/readonly"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/kafka"
)

const (
	groupsPerPage = 50
	membersShown  = 200
)

type groupList struct {
	// Total is the lag of all groups, whatever the filter.
	Total lag
	Rows  []groupRow
}

type groupRow struct {
	groupSummary
	// Members is -1 if the coordinator did not say.
	Members int
	Chart   chart
}

type groupDetail struct {
	admin.GroupInfo
	Lag             lag
	Chart           chart
	ShownMembers    []admin.Member
	ShownPartitions []partitionLag
}

type partitionLag struct {
	admin.GroupPartition
	Lag lag
}

func (c *Console) lagChart(group string) chart {
	return c.history.chart("Lag", "all partitions", amount, lagOf(group))
}

func (c *Console) groups(ctx context.Context, p *page) (*groupList, error) {
	p.Title, p.Section = "Groups", "groups"
	survey := c.surveyGroups(ctx, p.image)
	if survey.unlisted != nil {
		p.warn(fmt.Errorf("groups may be missing: %w", survey.unlisted))
	}
	matches := p.filter()
	groups := slices.DeleteFunc(survey.groups, func(g groupSummary) bool { return !matches(g.Name) })
	slices.SortStableFunc(groups, func(a, b groupSummary) int { return worstFirst(a.Lag, b.Lag) })
	groups, err := paged(p, groups, groupsPerPage)
	if err != nil {
		return nil, err
	}
	cluster := c.dial()
	defer cluster.Close()
	rows := make([]groupRow, len(groups))
	readonly.Each(len(groups), func(i int) {
		rows[i] = groupRow{groups[i], countMembers(ctx, cluster, groups[i]), c.lagChart(groups[i].Name)}
	})
	return &groupList{survey.total, rows}, nil
}

func countMembers(ctx context.Context, cluster *client.Client, g groupSummary) int {
	if g.Type == kafka.ConsumerGroup {
		return countConsumers(ctx, cluster, g)
	}
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{g.Name}
	resp, err := client.Do[*kmsg.DescribeGroupsResponse](ctx, cluster, client.Broker(g.Coordinator), req, nil)
	if err != nil || len(resp.Groups) != 1 || resp.Groups[0].ErrorCode != 0 {
		return -1
	}
	return len(resp.Groups[0].Members)
}

func countConsumers(ctx context.Context, cluster *client.Client, g groupSummary) int {
	req := kmsg.NewPtrConsumerGroupDescribeRequest()
	req.Groups = []string{g.Name}
	resp, err := client.Do[*kmsg.ConsumerGroupDescribeResponse](ctx, cluster, client.Broker(g.Coordinator), req, nil)
	if err != nil || len(resp.Groups) != 1 || resp.Groups[0].ErrorCode != 0 {
		return -1
	}
	return len(resp.Groups[0].Members)
}

func (c *Console) group(ctx context.Context, p *page) (*groupDetail, error) {
	name := p.query.Get("name") // its spaces are part of it
	p.Title, p.Section = name, "groups"
	info, err := admin.New(c.conn).DescribeGroup(ctx, name)
	if err != nil {
		return nil, err
	}
	detail := &groupDetail{GroupInfo: info, Chart: c.lagChart(name), ShownMembers: first(info.Members, membersShown)}
	partitions := make([]partitionLag, len(info.Partitions))
	for i, part := range info.Partitions {
		partitions[i] = partitionLag{part, lagBetween(p.image, rillog.TopicPartition{Topic: part.Topic, Partition: part.Partition}, part.Committed, part.End)}
		detail.Lag.add(partitions[i].Lag)
	}
	detail.Chart.Latest = detail.Lag.String()
	detail.ShownPartitions, err = paged(p, partitions, partitionsPerPage)
	return detail, err
}
