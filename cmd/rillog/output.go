package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog/internal/errno"
)

// errReaderGone ends a command quietly, as in `rillog consume ... | head`.
var errReaderGone = errors.New("standard output was closed")

// output names standard output in its errors.
type output struct{ io.Writer }

func stdout(cmd *cobra.Command) io.Writer { return output{cmd.OutOrStdout()} }

func (o output) Write(p []byte) (int, error) {
	n, err := o.Writer.Write(p)
	switch {
	case errno.BrokenPipe(err):
		return n, errReaderGone
	case err != nil:
		return n, fmt.Errorf("write standard output: %w", err)
	}
	return n, nil
}

func addJSONFlag(cmd *cobra.Command) { cmd.Flags().Bool("json", false, "print JSON") }

func jsonEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// printJSON prints an array, also when there are no items.
func printJSON[T any](cmd *cobra.Command, items []T) error {
	encoder := jsonEncoder(stdout(cmd))
	encoder.SetIndent("", "  ")
	return encoder.Encode(append([]T{}, items...))
}

// printNames prints a name a line, or a JSON array.
func printNames(cmd *cobra.Command, names []string) error {
	return printRows(cmd, "", names, func(name string) []string { return []string{name} })
}

// printRows prints a table under the words of header, or a JSON array.
func printRows[T any](cmd *cobra.Command, header string, rows []T, cells func(T) []string) error {
	if has(cmd, "json") {
		return printJSON(cmd, rows)
	}
	var text strings.Builder
	if header != "" {
		text.WriteString(strings.ReplaceAll(header, " ", "\t") + "\n")
	}
	for _, row := range rows {
		line := cells(row)
		for i, cell := range line {
			line[i] = printable(cmp.Or(cell, "-"))
		}
		text.WriteString(strings.Join(line, "\t") + "\n")
	}
	table := tabwriter.NewWriter(stdout(cmd), 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text.String()); err != nil {
		return err
	}
	return table.Flush()
}

// printable quotes text that would break a table or steer a terminal. Any client can choose a group's name.
func printable(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}

// number spells an offset, count or id, of which a negative one is unknown.
func number[N int | int32 | int64](n N) string {
	if n < 0 {
		return ""
	}
	return strconv.FormatInt(int64(n), 10)
}

func numbers(ids []int32) string {
	words := make([]string, len(ids))
	for i, id := range ids {
		words[i] = number(id)
	}
	return strings.Join(words, ",")
}

// orEmpty is [] in JSON, where a nil list would be null.
func orEmpty(ids []int32) []int32 { return append([]int32{}, ids...) }

// known is nil, and so null in JSON, for a negative number.
func known[N int32 | int64](n N) *N {
	if n < 0 {
		return nil
	}
	return &n
}

func optional[N int32 | int64](n *N) string {
	if n == nil {
		return ""
	}
	return number(*n)
}

// count is "1 record" or "2 records".
func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
