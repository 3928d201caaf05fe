package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxTextBytes bounds a properties or CSV file.
const maxTextBytes = 1 << 20

// textDecoder drops a byte-order mark, and turns the UTF-16 that one announces
// into UTF-8. Other bytes pass unchanged. Every file that a user gives goes through it.
func textDecoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// readText reads all of source as UTF-8. It refuses what is in another
// encoding, which would otherwise give wrong names and passwords, but
// for lines that begin with one of the comment marks.
func readText(source io.Reader, limit int, commentMarks string) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(source, textDecoder()), int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(text) > limit {
		return nil, fmt.Errorf("it is larger than %d bytes", limit)
	}
	const remedy = "save the file as UTF-8, or as UTF-16 with a byte-order mark"
	number := 0
	for line := range bytes.Lines(text) {
		switch number++; {
		case bytes.IndexByte(line, 0) >= 0:
			return nil, fmt.Errorf("line %d has NUL bytes: %s", number, remedy)
		case !utf8.Valid(line) && bytes.IndexAny(bytes.TrimSpace(line), commentMarks) != 0:
			return nil, fmt.Errorf("line %d is not UTF-8: %s", number, remedy)
		}
	}
	return text, nil
}

// lineEnd includes trailing spaces, and the byte-order mark that joining two files leaves at the start of a line.
var lineEnd = regexp.MustCompile(`[\t\f\p{Zs}]*(\r\n?|\n|$)\x{FEFF}?`)

// readLines reads a properties or CSV file, and ends each line with just an LF.
func readLines(path, commentMarks string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // only read
	text, err := readText(file, maxTextBytes, commentMarks)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return lineEnd.ReplaceAllString(string(text), "\n"), nil
}
