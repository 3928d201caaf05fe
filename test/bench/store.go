package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// store is Rillog or a peer. A value's stamp picks its partition, and the
// caller may reuse a value once the store has returned or asked for the next.
type store interface {
	// send returns when the value is acknowledged. It is safe for concurrent use.
	send(ctx context.Context, value []byte) error
	// read visits the values that are stored, until visit returns false.
	read(ctx context.Context, visit func(value []byte) bool) error
	close(ctx context.Context) error
}

// source returns values, and then nil.
type source func() []byte

// bulkStore is a store with a faster way for one sender that does not wait.
type bulkStore interface {
	store
	// sendAll returns when all values are acknowledged.
	sendAll(ctx context.Context, next source) error
}

// logStore is a store of one partition that numbers its records from 0.
type logStore interface {
	bulkStore
	append(ctx context.Context, value []byte) (offset uint64, err error)
}

const (
	kindRillog    = "rillog"
	kindBareLog   = "log"
	kindFranz     = "franz-go"
	kindJetStream = "jetstream"
	kindPebble    = "pebble"
	kindKafka     = "kafka"
	kindFile      = "file"
	kindSQLite    = "river-sqlite"
	kindPostgres  = "river-postgres"
)

// spec says which store to open, here or in a child process.
type spec struct {
	Kind, Dir string
	// Partitions is the number of partitions or streams.
	Partitions int
	Size       int
	// NoSync acknowledges without syncing, by the store's fastest means.
	NoSync bool
	// Filling relaxes JetStream's syncing for this opening only.
	Filling bool
	// Exists says that the topic or streams need not be created.
	Exists bool
	// Cluster keeps three replicas, in three child processes.
	Cluster bool
	// OnController has Rillog's controller lead the first partition.
	OnController bool
	// NoFetchSessions has a broker over TCP decline them.
	NoFetchSessions bool
	// Jobs makes the store a queue, of jobs of that shape.
	Jobs jobShape
	// Events makes the values events.
	Events *eventShape
	// Profiles is what child processes record.
	Profiles profiles
}

func (s spec) String() string {
	if s.Jobs != "" {
		return fmt.Sprintf("%s, %d B, %s", s.Kind, s.Size, s.Jobs)
	}
	return fmt.Sprintf("%s, %d B, %s", s.Kind, s.Size, plural(s.Partitions, "partition"))
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func specOf(kind string, size, partitions int) spec {
	return spec{Kind: kind, Size: size, Partitions: partitions}
}

func (s spec) open(ctx context.Context) (store, error) {
	if s.Cluster {
		return openCluster(ctx, s)
	}
	if s.Jobs != "" {
		return openQueue(ctx, s)
	}
	switch s.Kind {
	case kindRillog:
		if s.Events != nil {
			return openEvents(ctx, s)
		}
		return openRillog(ctx, s)
	case kindBareLog:
		return openBareLog(ctx, s)
	case kindSharedHolder:
		return openShared(ctx, s)
	case kindSharedClient:
		return openSharedClient(ctx, s)
	case kindJetStream:
		return openJetStream(ctx, s)
	case kindPebble:
		return openPebble(s)
	default:
		return openFile(s)
	}
}

// with opens the store for as long as f runs.
func (s spec) with(ctx context.Context, f func(store) error) error {
	st, err := s.open(ctx)
	if err != nil {
		return err
	}
	err = f(st)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return errors.Join(err, st.close(ctx))
}
