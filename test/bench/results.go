package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
)

// keptRow is a row as a line of JSON in a results file.
type keptRow struct {
	Group  string    `json:"group"`
	Title  string    `json:"title"`
	Size   int       `json:"size"`
	Peer   string    `json:"peer,omitzero"`
	Unit   string    `json:"unit,omitzero"`
	Ours   []float64 `json:"ours"`
	Theirs []float64 `json:"theirs,omitzero"`
	Floor  bar       `json:"floor,omitzero"`
	Goal   bar       `json:"goal,omitzero"`
	Setup  string    `json:"setup"`
}

// readResults takes a missing file for an empty one.
func readResults(file string) (rows []row, err error) {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for i, line := range bytes.Split(bytes.TrimPrefix(data, []byte("\ufeff")), []byte("\n")) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var k keptRow
		if err := cmp.Or(json.Unmarshal(line, &k), k.check()); err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", file, i+1, err)
		}
		rows = append(rows, row{
			group: k.Group, title: k.Title, size: k.Size, peer: k.Peer, unit: k.Unit,
			ours: k.Ours, theirs: k.Theirs, floor: k.Floor, goal: k.Goal, setup: k.Setup,
		})
	}
	return rows, err
}

func (k *keptRow) check() error {
	switch {
	case k.Title == "" || len(k.Ours) == 0:
		return errors.New("a row needs a title and figures")
	case k.Peer == "" && len(k.Theirs) > 0, k.Peer != "" && len(k.Theirs) != len(k.Ours):
		return errors.New("the figures are not in pairs")
	case k.Peer != "" && slices.Min(slices.Concat(k.Ours, k.Theirs)) <= 0:
		return errors.New("a ratio needs figures above 0")
	}
	return nil
}

func writeResults(file string, rows []row) error {
	var lines bytes.Buffer
	for _, r := range rows {
		k := keptRow{
			Group: r.group, Title: r.title, Size: r.size, Peer: r.peer, Unit: r.unit,
			Ours: r.ours, Theirs: r.theirs, Floor: r.floor, Goal: r.goal, Setup: r.setup,
		}
		if err := cmp.Or(k.check(), json.NewEncoder(&lines).Encode(k)); err != nil {
			return fmt.Errorf("keep %q: %w", r.title, err)
		}
	}
	return replaceFile(file, lines.Bytes())
}

// replaceFile leaves the old content or the new, wherever it is interrupted.
func replaceFile(file string, data []byte) error {
	if err := os.WriteFile(file+".new", data, 0o666); err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}

// merge puts each fresh row in the place of the one that measures the same,
// or else at the end of its group.
func merge(kept, fresh []row) []row {
	for _, r := range fresh {
		i := slices.IndexFunc(kept, func(k row) bool { return k.title == r.title && k.peer == r.peer && k.size == r.size })
		if i >= 0 {
			kept[i] = r
		} else {
			kept = append(kept, r)
		}
	}
	all := groups()
	place := func(r row) int { return slices.IndexFunc(all, func(g group) bool { return g.String() == r.group }) }
	slices.SortStableFunc(kept, func(a, b row) int { return cmp.Compare(place(a), place(b)) })
	return kept
}

// rounded keeps five digits, which is more than were measured.
func rounded(figures []float64) (short []float64) {
	for _, figure := range figures {
		figure, _ = strconv.ParseFloat(strconv.FormatFloat(figure, 'g', 5, 64), 64) // it reads what it wrote
		short = append(short, figure)
	}
	return short
}
