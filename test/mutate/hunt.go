package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	faultTest = "test/faults"
	// seedTimeout is in real time, of which a seed takes a second or two.
	seedTimeout = "2m"
	// searched bounds the seeds that are looked through for those with what a guard needs.
	searched = 10_000
)

// hunter builds the fault test and runs it, one process for each seed.
type hunter struct {
	root, dir string
	limit     int
	verbose   bool
	// intact is the test with every guard in place, and passed holds the seeds that it has passed.
	intact string
	passed map[int]bool
}

// catch is the first seed on which the checker objected.
type catch struct {
	seed, tried int
	violation   string
}

func (h *hunter) hunt(g guard) (c catch, err error) {
	sources, err := g.sources(h.root)
	if err != nil {
		return c, err
	}
	test, err := h.build("changed", sources)
	if err != nil {
		return c, err
	}
	for seed := range g.candidates() {
		r, err := h.try(test, seed, g.needs)
		if err != nil {
			return c, err
		}
		if r.skipped {
			continue
		}
		c.tried++
		if i := slices.IndexFunc(r.violations, g.caughtBy); i >= 0 {
			c.seed, c.violation = seed, r.violations[i]
			return c, h.control(seed)
		}
		if r.failed {
			fmt.Fprintf(os.Stderr, "  seed %d fails in a way that does not count; -v shows how\n", seed)
		}
		if c.tried == h.limit {
			break
		}
	}
	return c, fmt.Errorf("the checker found nothing in %d seeds", c.tried)
}

func (g guard) caughtBy(violation string) bool {
	return g.stalls || !strings.HasPrefix(violation, "stuck:")
}

// candidates yields the known seeds, and then the others from 0.
func (g guard) candidates() iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, seed := range g.seeds {
			if !yield(seed) {
				return
			}
		}
		for seed := range searched {
			if !slices.Contains(g.seeds, seed) && !yield(seed) {
				return
			}
		}
	}
}

// control wants the seed to pass with the guard in place, or its failure shows nothing of the guard.
func (h *hunter) control(seed int) error {
	if h.passed[seed] {
		return nil
	}
	r, err := h.try(h.intact, seed, "")
	if err == nil && r.failed {
		err = fmt.Errorf("seed %d fails with every guard in place:\n%s", seed, r.output)
	}
	h.passed[seed] = err == nil
	return err
}

// build compiles the fault test with some sources replaced, and returns its path.
func (h *hunter) build(name string, sources map[string]string) (string, error) {
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for path, source := range sources {
		overlay.Replace[path] = filepath.Join(h.dir, fmt.Sprint(len(overlay.Replace), ".go"))
		if err := os.WriteFile(overlay.Replace[path], []byte(source), 0o600); err != nil {
			return "", err
		}
	}
	test, overlayFile := filepath.Join(h.dir, name+".exe"), filepath.Join(h.dir, "overlay.json")
	data, err := json.Marshal(overlay)
	if err == nil {
		err = os.WriteFile(overlayFile, data, 0o600)
	}
	if err != nil {
		return "", err
	}
	cmd := exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-s", "-overlay", overlayFile, "-o", test, "./"+faultTest)
	cmd.Dir = h.root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("the test does not compile: %w\n%s", err, out)
	}
	return test, nil
}

// result is one run of one seed.
type result struct {
	skipped, failed bool
	// violations are the broken promises that the checker reported.
	violations []string
	output     []byte
}

// violationLine matches what the fault test's report prints, and nothing in a timeline.
var violationLine = regexp.MustCompile(`(?m)^\s+\w+\.go:\d+: seed \d+: ([a-z ]+: .*)$`)

// try returns an error if the test gave no verdict.
func (h *hunter) try(test string, seed int, needs string) (r result, err error) {
	cmd := exec.Command(test, "-test.run=^TestSeeds$", "-test.v", "-test.timeout="+seedTimeout)
	cmd.Dir = filepath.Join(h.root, faultTest)
	cmd.Env = append(os.Environ(), fmt.Sprint("RILLOG_FAULT_SEEDS=", seed), "RILLOG_FAULT_NEEDS="+needs)
	r.output, err = cmd.CombinedOutput()
	says := func(format string, args ...any) bool {
		return bytes.Contains(r.output, fmt.Appendf(nil, format, args...))
	}
	exit, exited := errors.AsType[*exec.ExitError](err)
	r.failed, r.skipped = err != nil, says("--- SKIP: TestSeeds/%d ", seed)
	switch {
	case err != nil && (!exited || !exit.Exited()):
		return r, fmt.Errorf("seed %d: %w", seed, err)
	case says("panic: test timed out"):
		return r, fmt.Errorf("seed %d did not end within %s", seed, seedTimeout)
	case !says("=== RUN   TestSeeds/%d\n", seed):
		return r, fmt.Errorf("seed %d was not run:\n%s", seed, r.output)
	}
	for _, match := range violationLine.FindAllSubmatch(r.output, -1) {
		r.violations = append(r.violations, string(match[1]))
	}
	if r.failed && h.verbose {
		fmt.Fprintf(os.Stderr, "%s", r.output)
	}
	return r, nil
}
