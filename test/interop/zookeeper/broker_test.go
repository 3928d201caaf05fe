//go:build linux

package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/zookeeper"
	"github.com/rillog/rillog/producer"
)

func (r *rig) openBroker(dir string) *broker.Broker {
	r.t.Helper()
	b, err := broker.Open(r.ctx, broker.Config{Dir: dir, ID: 7, Coordinator: r.open()})
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, b.Close(context.WithoutCancel(r.ctx))) })
	return b
}

func (r *rig) send(b *broker.Broker, value string) {
	r.t.Helper()
	p, err := producer.New(b, producer.Config{})
	require.NoError(r.t, err)
	_, err = p.Send(r.ctx, rillog.Record{Topic: "orders", Key: []byte("k"), Value: []byte(value)})
	require.NoError(r.t, errors.Join(err, p.Close(r.ctx)))
}

// catchUp reads and commits as a group.
func (r *rig) catchUp(b *broker.Broker) (values []string) {
	r.t.Helper()
	c, err := consumer.New(b, consumer.Config{Topics: []string{"orders"}, Group: "billing"})
	require.NoError(r.t, err)
	for rec, err := range c.CatchUp(r.ctx) {
		require.NoError(r.t, err)
		values = append(values, string(rec.Value))
	}
	require.NoError(r.t, errors.Join(c.Commit(r.ctx), c.Close(r.ctx)))
	return values
}

func TestBrokerKeepsTopicsAndOffsetsThroughExpiryAndRestart(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	b := r.openBroker(dir)
	require.NoError(t, b.Controller().CreateTopic(r.ctx, controller.Topic{Name: "orders", Partitions: 3}))
	r.send(b, "placed")
	assert.Equal(t, []string{"placed"}, r.catchUp(b))

	_, _, reelected, err := r.operator.GetW(r.cfg.Chroot + "/controller_epoch")
	require.NoError(t, err)
	r.expire()
	select {
	case <-reelected:
	case <-r.ctx.Done():
		t.Fatal("the broker did not join again")
	}
	require.NoError(t, b.Controller().CreateTopic(r.ctx, controller.Topic{Name: "later", Partitions: 1}))
	r.send(b, "paid")
	require.NoError(t, b.Close(r.ctx))
	live, _, err := r.operator.Children(r.cfg.Chroot + "/brokers/ids")
	require.NoError(t, err)
	assert.Empty(t, live)

	b = r.openBroker(dir)
	require.ErrorIs(t, b.Controller().CreateTopic(r.ctx, controller.Topic{Name: "later", Partitions: 1}), rillog.ErrTopicExists)
	r.send(b, "shipped")
	assert.Equal(t, []string{"paid", "shipped"}, r.catchUp(b))
}

func TestZkCliShowsTheDocumentedJSON(t *testing.T) {
	r := newRig(t)
	b, root := r.openBroker(t.TempDir()), r.cfg.Chroot
	shown, err := shared.Shell(r.ctx, "get "+root+"/controller", "get "+root+"/brokers/ids/7", "ls "+root+"/brokers/ids")
	require.NoError(t, errors.Join(err, b.Close(r.ctx)), shown)
	assert.Regexp(t, `(?m)\{"version":1,"brokerid":7,"timestamp":"\d{13}"\}$`, shown)
	assert.Regexp(t, `(?m)\{"version":5,"host":null,"port":-1,"jmx_port":-1,"endpoints":\[\],.*"directory_id":".+"\}$`, shown)
	assert.Regexp(t, `(?m)\[7\]$`, shown)
}

// childServer makes the test binary run child on the address that it holds.
const childServer = "RILLOG_ZOOKEEPER_CHILD"

// child joins, and succeeds if it then sees its session expire.
func child() int {
	ctx, cancel := context.WithTimeout(context.Background(), testTimeout)
	defer cancel()
	err := func() error {
		c, err := zookeeper.Open(ctx, zookeeper.Config{Servers: []string{os.Getenv(childServer)}, Chroot: newChroot(), SessionTimeout: shortSession})
		if err != nil {
			return err
		}
		s, err := c.Join(ctx, coordinator.Member{ID: 1})
		if err != nil {
			return err
		}
		_ = os.NewFile(3, "joined").Close()
		for _, err = range s.Updates(ctx) {
		}
		if !errors.Is(err, coordinator.ErrSessionExpired) {
			return err
		}
		return c.Close(ctx)
	}()
	if err != nil {
		fmt.Println(err)
		return 1
	}
	return 0
}

func TestNothingIsPrintedThroughLostConnectionsAndExpiry(t *testing.T) {
	r := newRig(t)
	joined, tell, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _ = joined.Close() }()
	var printed strings.Builder
	cmd := exec.CommandContext(r.ctx, os.Args[0])
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), childServer+"="+r.addr()), []*os.File{tell}
	cmd.Stdout, cmd.Stderr = &printed, &printed
	r.lose(loss{opMulti, true, 1})
	require.NoError(t, errors.Join(cmd.Start(), tell.Close()))
	_, _ = joined.Read(make([]byte, 1)) // returns when the child closes its end
	r.isolate()
	require.NoError(t, cmd.Wait(), &printed)
	assert.Zero(t, r.lossesLeft())
	assert.Empty(t, printed.String())
}
