package compat_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/consumer/table"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

// The table accounts keeps every entry, and profiles only the latest. Each has one partition.
// Small segments are soon sealed, which puts their index in files.

// entries are all that a table holds, in order. They have no timestamps.
type entries []table.Entry[string]

func entry(key string, version table.Version) table.Entry[string] {
	return table.Entry[string]{Key: key, Version: version, Value: strings.Repeat(fmt.Sprint(key, " ", version, " "), 20)}
}

func deletion(key string, version table.Version) table.Entry[string] {
	return table.Entry[string]{Key: key, Version: version, Deleted: true}
}

var tableKeys = []string{"ada", "bob", "eve"}

// rounds writes each key in turn, and then deletes eve.
func rounds(first table.Version) (all entries) {
	for i := range 4 * len(tableKeys) {
		all = append(all, entry(tableKeys[i%len(tableKeys)], first+table.Version(i)))
	}
	return append(all, deletion("eve", first+table.Version(len(all))))
}

// storedAccounts begins behind an aborted record and its marker, from before the topic was a table.
func storedAccounts() entries { return append(rounds(3), entry("ada", 16), entry("ada", 17)) }

func storedProfiles() entries {
	all := rounds(1)
	return entries{all[9], all[10], all[12]}
}

func (e entries) of(key string) entries {
	return slices.DeleteFunc(slices.Clone(e), func(e table.Entry[string]) bool { return e.Key != key })
}

// version is what a write to the key must expect.
func (e entries) version(key string) table.Version {
	if e = e.of(key); len(e) > 0 && !e[len(e)-1].Deleted {
		return e[len(e)-1].Version
	}
	return table.Absent
}

func (s *deployment) withTable(name string, cfg table.Config, use func(*table.Table[string])) {
	t, err := table.Open[string](s.Context(), s.conn, name, cfg)
	require.NoError(s, err)
	s.closeLast = append(s.closeLast, t)
	use(t)
	require.NoError(s, t.Close(s.Context()))
}

// writeEntries requires each entry to get its version, and returns all that the table then holds.
func (s *deployment) writeEntries(name string, held entries, more ...table.Entry[string]) entries {
	s.withTable(name, table.Config{}, func(t *table.Table[string]) {
		for _, e := range more {
			_, err := t.Append(s.Context(), e.Key, e.Version, "stale")
			require.ErrorIs(s, err, table.ErrConflict)
			var version table.Version
			if e.Deleted {
				version, err = t.Delete(s.Context(), e.Key, held.version(e.Key))
			} else {
				version, err = t.Append(s.Context(), e.Key, held.version(e.Key), e.Value)
			}
			require.NoError(s, err)
			require.Equal(s, e.Version, version)
			held = append(slices.Clip(held), e)
		}
	})
	return held
}

func (s *deployment) fillTables() {
	s.createTopics([]admin.Topic{{Name: "accounts", Partitions: 1, Settings: map[string]string{"segment.bytes": "1024"}}})
	p, err := producer.New(s.conn, producer.Config{TransactionalID: "converted"})
	require.NoError(s, err)
	require.NoError(s, p.Begin(s.Context()))
	s.sendBy(p, record("accounts", 0, 0, []byte("ada"), []byte(`"aborted"`)))
	require.NoError(s, p.Abort(s.Context()))
	require.NoError(s, p.Close(s.Context()))
	s.writeEntries("accounts", nil, rounds(3)...)

	cfg := table.Config{Partitions: 1, LatestOnly: true, Settings: map[string]string{"segment.bytes": "1024", "max.compaction.lag.ms": "1000"}}
	s.withTable("profiles", cfg, func(*table.Table[string]) {})
	s.writeEntries("profiles", nil, rounds(1)...)
}

func (s *deployment) fillTablesAgain() {
	held := rounds(3)
	s.writeEntries("accounts", held, storedAccounts()[len(held):]...)
}

// requireKeyFiles keeps a set from passing only because each index is built anew.
func (s *deployment) requireKeyFiles() {
	for _, name := range []string{"accounts", "profiles"} {
		files, err := filepath.Glob(filepath.Join(s.root, "broker-*", name+"-0", "*.keys"))
		require.NoError(s, err)
		require.NotEmpty(s, files, name)
	}
}

func (s *deployment) checkTables(want *v2Contents) {
	for name, held := range map[string]entries{"accounts": want.accounts, "profiles": want.profiles} {
		// Open would make a table of a topic that had ceased to be one.
		settings, err := s.admin.TopicSettings(s.Context(), name)
		require.NoError(s, err)
		given := map[string]string{"rillog.table": "true", "segment.bytes": "1024", "retention.ms": "-1", "retention.bytes": "-1"}
		if name == "profiles" {
			maps.Copy(given, map[string]string{"cleanup.policy": "compact", "max.compaction.lag.ms": "1000"})
		}
		require.Subset(s, settingsFrom(admin.SourceTopic, settings), given, name)

		s.withTable(name, table.Config{}, func(t *table.Table[string]) {
			for _, key := range tableKeys {
				s.checkKey(t, key, held.of(key))
			}
		})
	}
}

func (s *deployment) checkKey(t *table.Table[string], key string, want entries) {
	var history entries
	for e, err := range t.History(s.Context(), key) {
		require.NoError(s, err)
		require.WithinRange(s, e.Timestamp, epoch, time.Now())
		e.Timestamp = time.Time{}
		history = append(history, e)
	}
	require.Equal(s, want, history)

	got, err := t.Get(s.Context(), key)
	if last := want[len(want)-1]; last.Deleted {
		require.ErrorIs(s, err, table.ErrNotFound)
	} else {
		require.NoError(s, err)
		got.Timestamp = time.Time{}
		require.Equal(s, last, got)
	}
}

func (s *deployment) writeMoreToTables(want *v2Contents) {
	want.accounts = s.writeEntries("accounts", want.accounts, entry("ada", 18), deletion("bob", 19), entry("eve", 20))
	all := s.writeEntries("profiles", want.profiles, entry("ada", 14), entry("eve", 15))
	want.profiles = slices.Concat(all.of("bob"), all[len(want.profiles):])
}
