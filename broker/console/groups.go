package console

import (
	"context"
	"slices"
	"strings"

	"github.com/rillog/rillog/broker/internal/readonly"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/controller/metadata"
)

const (
	groupsPerPage = 50
	membersShown  = 200
)

type groupRow struct {
	readonly.Group
	Chart chart
}

type groupDetail struct {
	groupRow
	ShownMembers    []admin.Member
	ShownPartitions []admin.GroupPartition
}

// groupNames leaves half of the time for describing them.
func (c *Console) groupNames(ctx context.Context, image *metadata.Image) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout/2)
	defer cancel()
	var brokers []int32
	for _, b := range image.Brokers {
		brokers = append(brokers, b.ID)
	}
	return readonly.ListGroups(ctx, c.conn, brokers...)
}

func (c *Console) groupRow(g readonly.Group) groupRow {
	return groupRow{g, c.history.chart("Lag", "all partitions", amount, lagOf(g.Name))}
}

func (c *Console) groups(ctx context.Context, p *page) (rows []groupRow, err error) {
	p.Title, p.Section = "Groups", "groups"
	names, err := c.groupNames(ctx, p.image)
	p.warn(err)
	part := p.Param("q")
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(name, part) })
	if names, err = paged(p, names, groupsPerPage); err != nil {
		return nil, err
	}
	for _, g := range readonly.DescribeGroups(ctx, c.conn, names) {
		rows = append(rows, c.groupRow(g))
	}
	return rows, nil
}

func (c *Console) group(ctx context.Context, p *page) (*groupDetail, error) {
	p.Title, p.Section = p.Param("name"), "groups"
	info, err := admin.New(c.conn).DescribeGroup(ctx, p.Param("name"))
	if err != nil {
		return nil, err
	}
	partitions, err := paged(p, info.Partitions, partitionsPerPage)
	return &groupDetail{c.groupRow(readonly.Group{GroupInfo: info}), first(info.Members, membersShown), partitions}, err
}
