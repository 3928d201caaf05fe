package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rillog/rillog/controller/admin"
)

// writePlan writes Kafka's CSV: TOPIC,PARTITION,OFFSET, after GROUP if there are several.
func writePlan(w io.Writer, moves []move, withGroup bool) error {
	rows := make([][]string, len(moves))
	for i, m := range moves {
		if rows[i] = []string{m.Group, m.Topic, number(m.Partition), number(m.NewOffset)}; !withGroup {
			rows[i] = rows[i][1:]
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// readPlan undoes writePlan. A move without a group is for any group.
func readPlan(path string) ([]move, error) {
	text, err := readLines(path, "")
	if err != nil {
		return nil, err
	}
	reader := csv.NewReader(strings.NewReader(text))
	reader.TrimLeadingSpace = true
	var moves []move
	for {
		row, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return moves, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		m, err := parseMove(row)
		if err != nil {
			line, _ := reader.FieldPos(0)
			return nil, fmt.Errorf("%s, line %d: %w", path, line, err)
		}
		moves = append(moves, m)
	}
}

func parseMove(row []string) (m move, err error) {
	if len(row) == 4 {
		m.Group, row = row[0], row[1:]
	}
	if len(row) != 3 {
		return m, errors.New("want TOPIC,PARTITION,OFFSET or GROUP,TOPIC,PARTITION,OFFSET")
	}
	m.Topic = strings.TrimSpace(row[0])
	if m.Partition, err = parsePartition(row[1]); err != nil {
		return m, err
	}
	if m.NewOffset, err = strconv.ParseInt(row[2], 10, 64); err != nil {
		return m, fmt.Errorf("%q is not an offset", row[2])
	}
	return m, nil
}

func offsetsFor(group string, moves []move) []admin.Offset {
	var offsets []admin.Offset
	for _, m := range moves {
		if m.Group == "" || m.Group == group {
			offsets = append(offsets, admin.Offset{Topic: m.Topic, Partition: m.Partition, Offset: m.NewOffset})
		}
	}
	return offsets
}

// parseDatetime takes a time without a zone as UTC, as Kafka does.
func parseDatetime(text string) (time.Time, error) {
	for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
		if t, err := time.Parse("2006-01-02T15:04:05"+zone, strings.Replace(text, " ", "T", 1)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, usagef("--to-datetime is %q but must look like 2026-01-31T08:00:00.000, with Z or +01:00 if you wish", text)
}

// parseDuration takes ISO 8601's PnDTnHnMnS, which Kafka uses, and Go's 1h30m.
func parseDuration(text string) (time.Duration, error) {
	spelled := text
	iso := regexp.MustCompile(`^p(?:(\d{1,5})d)?(?:t((?:\d+h)?(?:\d+m)?(?:[\d.]+s)?))?$`).FindStringSubmatch(strings.ToLower(text))
	if iso != nil {
		if spelled = iso[2]; iso[1] != "" {
			days, _ := strconv.Atoi(iso[1]) // at most five digits
			spelled = strconv.Itoa(days*24) + "h" + spelled
		}
	}
	d, err := time.ParseDuration(spelled)
	if err != nil || d < 0 {
		return 0, usagef("--by-duration is %q but must look like P1DT2H30M or 26h30m", text)
	}
	return d, nil
}
