package broker_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/consumer/table"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/producer"
)

func tryTable(t *testing.T, conn rillog.Conn, name string) (*table.Table[[]byte], error) {
	tab, err := table.Open[[]byte](t.Context(), conn, name, table.Config{Partitions: 1, Settings: map[string]string{"segment.bytes": "200000"}})
	if err == nil {
		closeAtEnd(t, tab)
	}
	return tab, err
}

func openTable(t *testing.T, conn rillog.Conn, name string) *table.Table[[]byte] {
	t.Helper()
	tab, err := tryTable(t, conn, name)
	require.NoError(t, err)
	return tab
}

func versionsOf(t *testing.T, tab *table.Table[[]byte], key string) (versions []table.Version, _ error) {
	for e, err := range tab.History(t.Context(), key) {
		if err != nil {
			return nil, err
		}
		versions = append(versions, e.Version)
	}
	return versions, nil
}

// keyVersions is what a table must hold.
type keyVersions map[string][]table.Version

// fillTable writes enough for the index to be built in the background.
func fillTable(t *testing.T, tab *table.Table[[]byte]) keyVersions {
	written := keyVersions{}
	for i := range 24 {
		key := fmt.Sprint("key", i%3)
		version, err := tab.Append(t.Context(), key, table.Any, make([]byte, 50_000))
		require.NoError(t, err)
		written[key] = append(written[key], version)
	}
	return written
}

func (want keyVersions) requireIn(t *testing.T, tab *table.Table[[]byte]) {
	t.Helper()
	for key, versions := range want {
		got, err := versionsOf(t, tab, key)
		require.NoError(t, err)
		require.Equal(t, versions, got, key)
	}
}

func TestRightsOnTheTopicDecideWhoReadsAndWritesATable(t *testing.T) {
	ctx, b := t.Context(), openSecured(t, withACLs())
	version, err := openTable(t, b, "accounts").Append(ctx, "ada", table.Absent, nil)
	require.NoError(t, err)
	alice := dialAs(t, b, "alice")
	_, err = tryTable(t, alice, "accounts")
	require.ErrorIs(t, err, rillog.ErrTopicAuthorizationFailed)

	grant(t, b, admin.OnTopic, "accounts", admin.OpDescribe)
	grant(t, b, admin.OnTopic, "other", admin.OpWrite) // which gives her a producer id
	tab := openTable(t, alice, "accounts")
	for _, expected := range []table.Version{version, table.Absent} { // nor does she learn of a conflict
		_, err = tab.Append(ctx, "ada", expected, nil)
		require.ErrorIs(t, err, rillog.ErrTopicAuthorizationFailed)
		require.NotErrorIs(t, err, rillog.ErrOutcomeUnknown)
	}

	grant(t, b, admin.OnTopic, "accounts", admin.OpWrite)
	next, err := tab.Append(ctx, "ada", version, nil)
	require.NoError(t, err)
	_, err = tab.Get(ctx, "ada")
	require.ErrorIs(t, err, rillog.ErrTopicAuthorizationFailed)
	_, err = versionsOf(t, tab, "ada")
	require.ErrorIs(t, err, rillog.ErrTopicAuthorizationFailed)

	grant(t, b, admin.OnTopic, "accounts", admin.OpRead)
	keyVersions{"ada": {version, next}}.requireIn(t, tab)
}

func TestCreatingATableAndConvertingATopicNeedRightsOfTheirOwn(t *testing.T) {
	b := openSecured(t, withACLs())
	createTopic(t, b, "plain", nil)
	alice := dialAs(t, b, "alice")
	for name, rights := range map[string][]admin.Operation{
		"new":   {admin.OpDescribe, admin.OpCreate},
		"plain": {admin.OpDescribe, admin.OpRead, admin.OpDescribeConfigs, admin.OpAlterConfigs},
	} {
		for _, right := range rights {
			_, err := tryTable(t, alice, name)
			require.ErrorIs(t, err, rillog.ErrTopicAuthorizationFailed, "%s without %v", name, right)
			grant(t, b, admin.OnTopic, name, right)
		}
		openTable(t, alice, name)
	}
}

func TestARestoredTableHasItsVersionsAndNoAbortedRecord(t *testing.T) {
	for _, brokers := range []int{1, 3} {
		brokertest.Run(t, brokertest.Config{Brokers: brokers, Configure: fewInternalPartitions}, func(t *testing.T, c *brokertest.Cluster) {
			ctx := t.Context()
			c.CreateTopic(admin.Topic{Name: "accounts", Partitions: 1, Settings: map[string]string{"segment.bytes": "200000"}})
			txn, err := producer.New(c.Conn(), producer.Config{TransactionalID: "t"})
			require.NoError(t, err)
			closeAtEnd(t, txn)
			require.NoError(t, txn.Begin(ctx))
			_, err = txn.Send(ctx, rillog.Record{Topic: "accounts", Key: []byte("aborted"), Value: []byte("x")})
			require.NoError(t, err)
			require.NoError(t, txn.Abort(ctx))
			written := fillTable(t, openTable(t, c.Conn(), "accounts"))
			written["aborted"] = nil
			var backup bytes.Buffer
			require.NoError(t, c.Broker(1).Backup(ctx, &backup))

			r := open(t, restored(t, backup.Bytes()), broker.Config{})
			require.ErrorContains(t, admin.New(r).IncreasePartitions(ctx, "accounts", 2), "is a table")
			tab := openTable(t, r, "accounts")
			written.requireIn(t, tab)
			_, err = tab.Append(ctx, "key0", written["key0"][6], nil)
			require.ErrorIs(t, err, table.ErrConflict)
			_, err = tab.Append(ctx, "key0", written["key0"][7], nil)
			require.NoError(t, err)
		})
	}
}

func TestVerifyNamesADamagedIndexByKeyAndTheScrubMendsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, disk := t.Context(), simdisk.New(1)
		b := open(t, disk, broker.Config{})
		tab := openTable(t, b, "accounts")
		written := fillTable(t, tab)
		written.requireIn(t, tab)
		require.NoError(t, b.Close(ctx))
		requireVerifies(t, disk)

		files := disk.Files()
		damaged := files[slices.IndexFunc(files, func(path string) bool { return strings.HasSuffix(path, ".keys") })]
		require.NoError(t, disk.FlipBit(damaged, 9))
		found, err := broker.Dir{Path: dir, FS: disk}.Verify(ctx)
		require.NoError(t, err)
		require.Len(t, found, 1)
		require.Equal(t, damaged, found[0].File)

		b = open(t, disk, broker.Config{})
		time.Sleep(15 * time.Minute) // for the first scrub
		require.Empty(t, b.Stats().Disk.Damaged)
		require.NoError(t, b.Close(ctx))
		require.Contains(t, disk.Files(), damaged)
		requireVerifies(t, disk)
		written.requireIn(t, openTable(t, open(t, disk, broker.Config{}), "accounts"))
	})
}
