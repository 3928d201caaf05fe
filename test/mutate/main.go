// Command mutate shows that the seeded fault test can fail. It applies each mutation
// to the product in turn, in a copy that only the compiler sees, and runs
// seeds until the checker reports a broken promise.
//
//	go run ./test/mutate [-check] [-seeds N] [-v] [NAME...]
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
)

func main() {
	check := flag.Bool("check", false, "only list the mutations, and see that each edit still applies")
	limit := flag.Int("seeds", 200, "the most seeds to try for one mutation")
	verbose := flag.Bool("v", false, "print the output of each seed that fails, with its timeline")
	flag.Parse()
	if err := run(flag.Args(), *check, *limit, *verbose); err != nil {
		fmt.Fprintln(os.Stderr, "mutate:", err)
		os.Exit(1)
	}
}

func run(names []string, check bool, limit int, verbose bool) (err error) {
	if limit < 1 {
		return fmt.Errorf("-seeds is %d, and must be 1 or more", limit)
	}
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	root, err := moduleRoot()
	if err != nil {
		return err
	}
	for _, m := range chosen {
		_, stale := m.sources(root)
		err = errors.Join(err, stale)
	}
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer func() { err = errors.Join(err, table.Flush()) }()
	row := func(cells ...string) { _, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) } // Flush reports a failure
	if check {
		for _, m := range chosen {
			row(m.name, m.rule)
		}
		return nil
	}

	dir, err := os.MkdirTemp("", "rillog-mutate-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	rn := &runner{root: root, dir: dir, limit: limit, verbose: verbose, passed: map[int]bool{}}
	row("MUTATION", "SEED", "TRIED", "BROKEN PROMISE")
	for i, m := range chosen {
		fmt.Fprintf(os.Stderr, "%d/%d %s\n", i+1, len(chosen), m.name)
		var (
			c       detection
			failure error
		)
		if m.test == "" {
			c, failure = rn.findFailingSeed(m)
		} else if failure = rn.failNamedTest(m); failure == nil {
			row(m.name, "-", "-", m.test)
			continue
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", m.name, failure))
			row(m.name, "-", fmt.Sprint(c.tried), "NOT CAUGHT")
			continue
		}
		row(m.name, fmt.Sprint(c.seed), fmt.Sprint(c.tried), fmt.Sprintf("%.110s", c.violation))
	}
	return err
}

func choose(names []string) (chosen []mutation, err error) {
	if len(names) == 0 {
		return mutations, nil
	}
	for _, name := range names {
		i := slices.IndexFunc(mutations, func(m mutation) bool { return m.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no mutation is named %q; -check lists them", name)
		}
		chosen = append(chosen, mutations[i])
	}
	return chosen, nil
}

func moduleRoot() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("go env GOMOD: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(out)))
	if _, err := os.Stat(filepath.Join(root, faultTest)); err != nil {
		return "", fmt.Errorf("run this inside Rillog's main module: %w", err)
	}
	return root, nil
}
