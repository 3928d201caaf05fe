package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/coordinator/raft"
	"github.com/rillog/rillog/internal/filenames"
)

func dataDirCommands() []*cobra.Command {
	return []*cobra.Command{verifyCommand(), repairCommand(), backupCommand(), restoreCommand()}
}

// required refuses flags that are missing or empty.
func required(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if _, err := exactlyOne(cmd, name); err != nil {
			return err
		}
		if cmd.Flag(name).Value.String() == "" {
			return usagef("--%s is empty", name)
		}
	}
	return nil
}

func verifyCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "verify --data-dir DIR",
		Short: "Check every file of a data directory, and change nothing",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			found, err := verify(cmd, dir)
			if err != nil {
				return err
			}
			if err := printDamage(cmd, found, false); err != nil {
				return err
			}
			if len(found) > 0 {
				return fmt.Errorf("%s is damaged in %s; 'rillog repair' shows what can be done", dir, count(int64(len(found)), "place"))
			}
			notef(cmd, "found no damage in %s", dir)
			return nil
		},
	}
	cmd.Flags().StringVar(&dir, "data-dir", "", "check `DIR`, which no other process may be using")
	addJSONFlag(cmd)
	return cmd
}

func verify(cmd *cobra.Command, dir string) (found []rillog.Damage, err error) {
	if err := required(cmd, "data-dir"); err != nil {
		return nil, err
	}
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("data directory %s does not exist", dir)
	}
	err = withProgress(cmd, "checking", func(report func(done, total int64)) (err error) {
		if found, err = (broker.Dir{Path: dir, Progress: report}).Verify(cmd.Context()); err != nil {
			return err
		}
		if !hasRaft(dir) {
			return nil
		}
		more, err := raft.Dir{Path: filepath.Join(dir, raftDir), Progress: report}.Verify(cmd.Context())
		found = append(found, more...)
		return err
	})
	if errors.Is(err, rillog.ErrLocked) {
		err = fmt.Errorf("%w; stop the broker first", err)
	}
	return found, err
}

// hasRaft reports whether dir has a Raft node. In a store that no broker wrote, a log may have that directory's name.
func hasRaft(dir string) bool {
	has := func(path ...string) bool {
		_, err := os.Stat(filepath.Join(dir, filepath.Join(path...)))
		return !errors.Is(err, fs.ErrNotExist)
	}
	return has(raftDir) && (has(filenames.Identity) || has(raftDir, "format") || has(raftDir, "checkpoint"))
}

func printDamage(cmd *cobra.Command, found []rillog.Damage, remedies bool) error {
	if has(cmd, "json") {
		return printJSON(cmd, found)
	}
	var text strings.Builder
	for _, d := range found {
		text.WriteString(printable(d.String()) + "\n")
		switch {
		case !remedies:
		case d.Remedy == "":
			text.WriteString("  cannot be repaired here\n")
		case d.Harmless:
			text.WriteString("  loses nothing: " + d.Remedy + "\n")
		case d.Next > d.First:
			text.WriteString("  LOSES up to " + count(d.Next-d.First, "record") + ": " + d.Remedy + "\n")
		default:
			text.WriteString("  MAY LOSE records: " + d.Remedy + "\n")
		}
	}
	_, err := io.WriteString(stdout(cmd), text.String())
	return err
}

func repairCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "repair --data-dir DIR [--execute]",
		Short: "Get a lone, damaged broker going again",
		Long:  "Show what a repair would lose. With --execute, carry it out, and keep the damaged files as NAME.N.aside.",
		Args:  noArguments,
		RunE:  func(cmd *cobra.Command, _ []string) error { return repair(cmd, dir) },
	}
	cmd.Flags().StringVar(&dir, "data-dir", "", "repair `DIR`, which no other process may be using")
	cmd.Flags().Bool("execute", false, "change the directory")
	addJSONFlag(cmd)
	return cmd
}

func repair(cmd *cobra.Command, dir string) error {
	found, err := verify(cmd, dir)
	if err != nil {
		return err
	}
	noRemedy := slices.ContainsFunc(found, func(d rillog.Damage) bool { return d.Remedy == "" })
	var aside []string
	if has(cmd, "execute") && len(found) > 0 && !noRemedy {
		err = withProgress(cmd, "repairing", func(report func(done, total int64)) (err error) {
			if found, aside, err = (broker.Dir{Path: dir, Progress: report}).Repair(cmd.Context()); err != nil || !hasRaft(dir) {
				return err
			}
			more, moved, err := raft.Dir{Path: filepath.Join(dir, raftDir), Progress: report}.Repair(cmd.Context())
			found, aside = append(found, more...), append(aside, moved...)
			return err
		})
	}
	err = errors.Join(err, printDamage(cmd, found, true))
	for _, path := range aside {
		notef(cmd, "kept %s", path)
	}
	switch {
	case err != nil:
		return err
	case len(found) == 0:
		notef(cmd, "found no damage in %s", dir)
	case noRemedy:
		return errors.New("nothing was changed: restore a lone broker from a backup; in a cluster, start the broker, or empty its directory if it does not start, and it copies its data back")
	case !has(cmd, "execute"):
		return errors.New("nothing was changed: add --execute to accept this")
	default:
		notef(cmd, "repaired %s", dir)
	}
	return nil
}
