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
	// maxSeed bounds the seeds that are looked through for those with what a mutation needs.
	maxSeed = 10_000
)

// runner builds the fault test and runs it, one process for each seed.
type runner struct {
	root, dir string
	limit     int
	verbose   bool
	// baseline is the test with no mutation, and passed holds the seeds that it has passed.
	baseline string
	passed   map[int]bool
}

// detection is the first seed on which the checker objected.
type detection struct {
	seed, tried int
	violation   string
}

func (rn *runner) findFailingSeed(m mutation) (c detection, err error) {
	sources, err := m.sources(rn.root)
	if err != nil {
		return c, err
	}
	test, err := rn.build("mutated", faultTest, sources)
	if err != nil {
		return c, err
	}
	for seed := range m.candidates() {
		r, err := rn.try(test, seed, m.needs)
		if err != nil {
			return c, err
		}
		if r.skipped {
			continue
		}
		c.tried++
		if i := slices.IndexFunc(r.violations, m.caughtBy); i >= 0 {
			c.seed, c.violation = seed, r.violations[i]
			return c, rn.checkBaseline(seed)
		}
		if r.failed {
			fmt.Fprintf(os.Stderr, "  seed %d fails in a way that does not count; -v shows how\n", seed)
		}
		if c.tried == rn.limit {
			break
		}
	}
	return c, fmt.Errorf("the checker found nothing in %d seeds", c.tried)
}

func (m mutation) caughtBy(violation string) bool {
	return m.stalls || !strings.HasPrefix(violation, "stuck:")
}

// candidates yields the known seeds, and then the others from 0.
func (m mutation) candidates() iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, seed := range m.seeds {
			if !yield(seed) {
				return
			}
		}
		for seed := range maxSeed {
			if !slices.Contains(m.seeds, seed) && !yield(seed) {
				return
			}
		}
	}
}

// checkBaseline wants the seed to pass without the mutation, or its failure shows nothing of the mutation.
func (rn *runner) checkBaseline(seed int) error {
	if rn.passed[seed] {
		return nil
	}
	if rn.baseline == "" {
		var err error
		if rn.baseline, err = rn.build("baseline", faultTest, nil); err != nil {
			return err
		}
	}
	r, err := rn.try(rn.baseline, seed, "")
	if err == nil && r.failed {
		err = fmt.Errorf("seed %d fails with no mutation:\n%s", seed, r.output)
	}
	rn.passed[seed] = err == nil
	return err
}

// failNamedTest wants a mutation's own test to fail with it, and to pass without.
func (rn *runner) failNamedTest(m mutation) error {
	sources, err := m.sources(rn.root)
	if err != nil {
		return err
	}
	for _, sources := range []map[string]string{sources, nil} {
		test, err := rn.build("named", m.dir, sources)
		if err != nil {
			return err
		}
		cmd := exec.Command(test, "-test.run=^"+m.test+"$", "-test.v", "-test.timeout="+seedTimeout)
		cmd.Dir = filepath.Join(rn.root, m.dir)
		output, _ := cmd.CombinedOutput() // the output has the verdict
		want := "FAIL"
		if sources == nil {
			want = "PASS"
		} else if rn.verbose {
			fmt.Fprintf(os.Stderr, "%s", output)
		}
		if !bytes.Contains(output, fmt.Appendf(nil, "--- %s: %s (", want, m.test)) {
			return fmt.Errorf("%s did not %s:\n%s", m.test, strings.ToLower(want), output)
		}
	}
	return nil
}

// build compiles a package's test with some sources replaced, and returns its path.
func (rn *runner) build(name, dir string, sources map[string]string) (string, error) {
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for path, source := range sources {
		overlay.Replace[path] = filepath.Join(rn.dir, fmt.Sprint(len(overlay.Replace), ".go"))
		if err := os.WriteFile(overlay.Replace[path], []byte(source), 0o600); err != nil {
			return "", err
		}
	}
	test, overlayFile := filepath.Join(rn.dir, name+".exe"), filepath.Join(rn.dir, "overlay.json")
	data, err := json.Marshal(overlay)
	if err == nil {
		err = os.WriteFile(overlayFile, data, 0o600)
	}
	if err != nil {
		return "", err
	}
	cmd := exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-s", "-overlay", overlayFile, "-o", test, "./"+dir)
	cmd.Dir = rn.root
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
func (rn *runner) try(test string, seed int, needs string) (r result, err error) {
	cmd := exec.Command(test, "-test.run=^TestSeeds$", "-test.v", "-test.timeout="+seedTimeout)
	cmd.Dir = filepath.Join(rn.root, faultTest)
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
	if r.failed && rn.verbose {
		fmt.Fprintf(os.Stderr, "%s", r.output)
	}
	return r, nil
}
