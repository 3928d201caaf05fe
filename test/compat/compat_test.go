// Package compat_test opens what each release wrote. A directory of testdata holds
// one release's data directories and backups, and never changes once that is out.
//
//	go test ./test/compat -write v2
//
// adds a set. All of it happens on the clock of testing/synctest, which starts at the
// same instant in every run, so nothing in a set expires as the years pass.
// What a release can store for the first time is added as v2_test.go does.
package compat_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/coordinator/raft"
)

var writing = flag.String("write", "", "write this version's files to testdata/`NAME`, and then test them too")

// A set is written from the start of the bubble's time, and before reopenAt.
var (
	epoch    = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	reopenAt = epoch.Add(10 * time.Minute)
	jobsDue  = epoch.Add(20 * time.Minute)
)

const (
	// A release's set is named v and its number.
	firstRelease = 1
	backupFile   = "backup.rillog"
)

func releaseOf(t *testing.T, set string) (release int) {
	_, err := fmt.Sscanf(set, "v%d", &release)
	require.NoError(t, err, "a set is named like v2, not %q", set)
	return release
}

func fixture(release int, l layout, ending string) string {
	return filepath.Join("testdata", fmt.Sprint("v", release), l.name+"-"+ending+".tar.gz")
}

func TestWrite(t *testing.T) {
	if *writing == "" {
		t.Skip("needs -write")
	}
	release := releaseOf(t, *writing)
	require.Greater(t, release, firstRelease, "this version writes what the first could not")
	for _, l := range layouts {
		t.Run(l.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { write(t, release, l) })
		})
	}
}

func write(t *testing.T, release int, l layout) {
	s := &deployment{T: t, layout: l, root: t.TempDir(), topicDefaults: writersDefaults}
	// Two runs leave two leader epochs, and a journal on top of a checkpoint.
	s.open()
	s.fillBeforeRestart()
	s.close()
	s.open()
	s.fillAfterRestart()
	s.saveIDs(s.root)
	s.check(stored(release))

	for _, ending := range l.endingsIn(release) {
		switch ending {
		case backedUp:
			var backup bytes.Buffer
			require.NoError(t, s.brokers[0].Backup(t.Context(), &backup))
			dir := t.TempDir()
			require.NoError(t, os.WriteFile(filepath.Join(dir, backupFile), backup.Bytes(), 0o600))
			s.saveIDs(dir)
			pack(t, dir, fixture(release, l, ending))
		case killed:
			// With every goroutine waiting, the files are what SIGKILL would leave.
			synctest.Wait()
			pack(t, s.root, fixture(release, l, ending))
		case closed:
			s.close()
			pack(t, s.root, fixture(release, l, ending))
		}
	}
	require.True(t, time.Now().Before(reopenAt))
}

func TestWhatEachReleaseWroteOpensWholeAndGoesOn(t *testing.T) {
	sets, err := os.ReadDir("testdata")
	require.NoError(t, err)
	require.NotEmpty(t, sets)
	for _, set := range sets {
		release := releaseOf(t, set.Name())
		require.LessOrEqual(t, release, len(sets), "a set is missing")
		for _, l := range layouts {
			for _, ending := range l.endingsIn(release) {
				t.Run(set.Name()+"/"+l.name+"-"+ending, func(t *testing.T) {
					t.Parallel()
					synctest.Test(t, func(t *testing.T) { reopen(t, release, l, ending) })
				})
			}
		}
	}
}

func reopen(t *testing.T, release int, l layout, ending string) {
	s := &deployment{T: t, layout: l, root: unpack(t, fixture(release, l, ending))}
	s.loadIDs()
	time.Sleep(time.Until(reopenAt))
	want := stored(release)
	if ending == backedUp {
		s.backend, s.size = embedded, 1 // whatever was saved
		backup, err := os.ReadFile(filepath.Join(s.root, backupFile))
		require.NoError(t, err)
		require.NoError(t, broker.Dir{Path: s.dir("broker", 1), FS: unsynced{}}.Restore(t.Context(), bytes.NewReader(backup)))
	} else if want.v2 != nil {
		s.requireKeyFiles()
	}

	s.verify()
	s.open()
	s.check(want)
	s.checkUnfinished()
	s.writeMore(want)
	s.close()

	s.verify()
	time.Sleep(time.Until(jobsDue))
	s.open()
	s.work(run{"later", 1}, run{"retried", 2}, run{"retried in place", 2})
	want.jobs.Delayed = 0
	if want.v2 != nil {
		s.finishV2(want)
	}
	s.check(want)
	s.close()
}

func TestANewerDirectoryIsRefusedAndLeftAsItIs(t *testing.T) {
	ctx := t.Context()
	root := unpack(t, fixture(firstRelease, single, killed))
	data, node := filepath.Join(root, "broker-1"), filepath.Join(unpack(t, fixture(firstRelease, singleOnRaft, closed)), "raft-1")
	onBroker := func() []error {
		_, open := broker.Open(ctx, broker.Config{Dir: data})
		_, verify := broker.Verify(ctx, data)
		_, _, repair := broker.Repair(ctx, data)
		return []error{open, verify, repair}
	}
	onRaft := func() []error {
		_, open := raft.Open(ctx, raft.Config{Dir: node, ID: 1})
		_, verify := raft.Verify(ctx, node)
		_, _, repair := raft.Repair(ctx, node)
		return []error{open, verify, repair}
	}
	for dir, calls := range map[string]func() []error{data: onBroker, filepath.Join(data, "coordinator"): onBroker, node: onRaft} {
		path := filepath.Join(dir, "format")
		ours, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, []byte(strings.TrimSpace(string(ours))+"000\n"), 0o600))
		before := tarOf(t, dir)
		for _, err := range calls() {
			require.ErrorIs(t, err, rillog.ErrNewerFormat, dir)
		}
		require.True(t, bytes.Equal(before, tarOf(t, dir)), "%s was changed", dir)
		require.NoError(t, os.WriteFile(path, ours, 0o600))
	}
}
