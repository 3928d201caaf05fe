// Apicheck fails if a Go name that the last release's user docs show, or one of
// its command's flags and HTTP routes, is no longer offered. Run it as .ci/api.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
)

const (
	root          = "../.."
	goRecord      = "testdata/go.zip"
	shownRecord   = "testdata/shown.txt"
	commandRecord = "testdata/command.txt"
)

// change is one difference from the record.
type change struct {
	text   string
	breaks bool
}

func main() {
	record := flag.Bool("record", false, "replace the record, as at a release")
	flag.Parse()
	do := check
	if *record {
		do = write
	}
	if err := do(); err != nil {
		fmt.Fprintln(os.Stderr, "apicheck:", err)
		os.Exit(1)
	}
}

func write() error {
	packages, err := loadPublic(root)
	if err != nil {
		return err
	}
	export, err := encode(packages)
	if err != nil {
		return err
	}
	lines, err := describeCommand(root)
	if err != nil {
		return err
	}
	words, err := readShown(root)
	if err != nil {
		return err
	}
	fmt.Printf("recorded %d packages, and %d commands, flags and routes\n", len(packages), len(lines))
	return errors.Join(os.WriteFile(goRecord, export, 0o644), os.WriteFile(shownRecord, words.encode(), 0o644),
		os.WriteFile(commandRecord, []byte(strings.Join(lines, "\n")+"\n"), 0o644))
}

func check() error {
	goChanges, goErr := checkGo()
	commandChanges, commandErr := checkCommand()
	if err := errors.Join(goErr, commandErr); err != nil {
		return err
	}
	broken := 0
	for _, c := range slices.Concat(goChanges, commandChanges) {
		verdict := "allowed"
		if c.breaks {
			verdict, broken = "INCOMPATIBLE", broken+1
		}
		fmt.Printf("%s: %s\n", verdict, c.text)
	}
	if broken > 0 {
		return fmt.Errorf("%d of the changes would break users of the last release", broken)
	}
	return nil
}

func checkGo() ([]change, error) {
	export, err := os.ReadFile(goRecord)
	if err != nil {
		return nil, err
	}
	recorded, err := decode(export)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", goRecord, err)
	}
	present, err := loadPublic(root)
	if err != nil {
		return nil, err
	}
	words, err := os.ReadFile(shownRecord)
	return comparePackages(recorded, present, wordsIn(string(words))), err
}

func checkCommand() ([]change, error) {
	text, err := os.ReadFile(commandRecord)
	if err != nil {
		return nil, err
	}
	present, err := describeCommand(root)
	if err != nil {
		return nil, err
	}
	return compareLines(strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' }), present), nil
}
