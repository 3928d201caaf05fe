package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog/controller/admin"
)

// maxPlanBytes has room for some hundred thousand partitions, indented.
const maxPlanBytes = 64 << 20

// planFile is the JSON that Kafka's tools read: a plan, the partitions to elect
// in, or the topics to move. Pointers keep a missing or null number from becoming 0.
type planFile struct {
	name       string
	Version    *int         `json:"version"`
	Partitions *[]planEntry `json:"partitions"`
	Topics     *[]planEntry `json:"topics"`
}

type planEntry struct {
	Topic     string   `json:"topic"`
	Partition *int32   `json:"partition"`
	Replicas  []*int32 `json:"replicas"`
	LogDirs   []string `json:"log_dirs"`
}

// readPlanFile takes - for standard input.
func readPlanFile(cmd *cobra.Command, path string) (*planFile, error) {
	file, source := &planFile{name: "standard input"}, cmd.InOrStdin()
	if path != "-" {
		opened, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer opened.Close() //nolint:errcheck // only read
		file.name, source = path, opened
	}
	if err := file.decode(source); err != nil {
		return nil, fmt.Errorf("%s: %w", file.name, err)
	}
	return file, nil
}

func (f *planFile) decode(source io.Reader) error {
	data, err := readText(source, maxPlanBytes, "")
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return errors.New("it is empty")
	}
	lineAt := func(offset int64) int { return 1 + bytes.Count(data[:max(offset-1, 0)], []byte("\n")) }
	err = json.Unmarshal(data, f)
	if bad, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: %w; it must hold one JSON object and nothing else", lineAt(bad.Offset), err)
	}
	if bad, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		want := map[reflect.Kind]string{reflect.Struct: "an object", reflect.Slice: "a list", reflect.String: "a string", reflect.Int: "1", reflect.Int32: "a whole number"}
		return fmt.Errorf("line %d: %s: found %s in place of %s", lineAt(bad.Offset), strings.TrimSuffix("the file's "+bad.Field, "'s "), bad.Value, want[bad.Type.Kind()])
	}
	if err == nil && f.Version != nil && *f.Version != 1 {
		return fmt.Errorf("its version is %d, and only 1 is known", *f.Version)
	}
	return err
}

func (f *planFile) topics() ([]string, error) {
	if f.Topics == nil {
		return nil, fmt.Errorf(`%s has no "topics"; write it as {"version":1,"topics":[{"topic":"orders"}]}`, f.name)
	}
	var names []string
	for i, e := range *f.Topics {
		if e.Topic == "" {
			return nil, fmt.Errorf(`%s: entry %d has no "topic"`, f.name, i+1)
		}
		names = append(names, e.Topic)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (f *planFile) partitions() ([]admin.TopicPartition, error) {
	if f.Partitions == nil {
		return nil, fmt.Errorf(`%s has no "partitions"`, f.name)
	}
	var partitions []admin.TopicPartition
	seen := map[admin.TopicPartition]bool{}
	for i, e := range *f.Partitions {
		if e.Topic == "" || e.Partition == nil || *e.Partition < 0 {
			return nil, fmt.Errorf(`%s: entry %d needs a "topic", and a "partition" of 0 or more`, f.name, i+1)
		}
		tp := admin.TopicPartition{Topic: e.Topic, Partition: *e.Partition}
		if seen[tp] {
			return nil, fmt.Errorf("%s lists %s twice", f.name, printable(tp.String()))
		}
		partitions, seen[tp] = append(partitions, tp), true
	}
	return partitions, nil
}

func (f *planFile) assignments() ([]admin.Assignment, error) {
	partitions, err := f.partitions()
	plan := make([]admin.Assignment, len(partitions))
	for i, tp := range partitions {
		plan[i] = admin.Assignment{Topic: tp.Topic, Partition: tp.Partition}
		if plan[i].Replicas, err = (*f.Partitions)[i].replicas(); err != nil {
			return nil, fmt.Errorf("%s: %s %w", f.name, printable(tp.String()), err)
		}
	}
	return plan, err
}

func (e planEntry) replicas() ([]int32, error) {
	var ids []int32
	for _, id := range e.Replicas {
		if id == nil || *id < 0 || slices.Contains(ids, *id) {
			return nil, errors.New("has a replica that is null, negative or repeated")
		}
		ids = append(ids, *id)
	}
	if len(ids) == 0 {
		return nil, errors.New(`has no "replicas"`)
	}
	if slices.ContainsFunc(e.LogDirs, func(dir string) bool { return dir != "any" }) {
		return nil, errors.New(`has "log_dirs" other than "any", and replicas cannot be moved between a broker's directories`)
	}
	return ids, nil
}

// printPlan prints a partition a line, so that the plan is easy to edit.
func printPlan(cmd *cobra.Command, plan []admin.Assignment) error {
	var text strings.Builder
	text.WriteString(`{"version":1,"partitions":[`)
	for i, a := range plan {
		if i > 0 {
			text.WriteByte(',')
		}
		// A legal name has nothing that Go and JSON quote differently.
		fmt.Fprintf(&text, "\n  {\"topic\":%q,\"partition\":%d,\"replicas\":[%s]}", a.Topic, a.Partition, numbers(a.Replicas))
	}
	text.WriteString("\n]}\n")
	_, err := io.WriteString(stdout(cmd), text.String())
	return err
}
