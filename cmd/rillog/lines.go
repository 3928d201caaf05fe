package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/transform"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/conf"
)

// eachLine passes each line to visit, without its LF or CRLF, and puts the
// line's number in front of an error. The line is valid only during the call.
func eachLine(input io.Reader, limit int, visit func(number int64, line []byte) error) error {
	source := &errorTracker{Reader: transform.NewReader(input, &unbuffered{Transformer: textDecoder()})}
	scanner := bufio.NewScanner(source)
	scanner.Buffer(make([]byte, min(64<<10, limit)), limit+len("\r\n"))
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		// A line that a failure or a signal cut short is not a record.
		return bufio.ScanLines(data, atEOF && !source.failed)
	})
	number := int64(1)
	for ; scanner.Scan(); number++ {
		if err := visit(number, scanner.Bytes()); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d: %w: the limit (max.message.bytes or max.request.size) is %d bytes", number, rillog.ErrRecordTooLarge, limit)
	case err != nil:
		return fmt.Errorf("read line %d: %w", number, err)
	}
	return nil
}

// unbuffered lets through a first line of under three bytes, as someone may type.
// The decoder would hold it back until it has enough bytes for a byte-order mark.
type unbuffered struct {
	transform.Transformer
	started bool
}

func (u *unbuffered) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	shortLine := !u.started && len(src) < 3 && bytes.ContainsRune(src, '\n')
	nDst, nSrc, err = u.Transformer.Transform(dst, src, atEOF || shortLine)
	u.started = u.started || nSrc > 0
	return nDst, nSrc, err
}

// errorTracker tells a failed read from the end of the input, which a split function cannot.
type errorTracker struct {
	io.Reader
	failed bool
}

func (f *errorTracker) Read(p []byte) (int, error) {
	n, err := f.Reader.Read(p)
	f.failed = err != nil && err != io.EOF
	return n, err
}

// interruptible makes reads fail once ctx ends. A read of standard input cannot
// be cancelled, so the goroutine that waits in it is left to end with the process.
func interruptible(ctx context.Context, input io.Reader) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(context.Cause(ctx)) })
	go func() {
		_, err := io.Copy(w, input)
		w.CloseWithError(err)
	}()
	return r
}

// lineFormat splits a line into headers, key and value, as Kafka's console producer does.
type lineFormat struct {
	parseKey, parseHeaders, ignoreError                     bool
	keySeparator, nullMarker                                string
	headersDelimiter, headersSeparator, headersKeySeparator string
}

func parseLineFormat(properties []string) (*lineFormat, error) {
	f := &lineFormat{keySeparator: "\t", headersDelimiter: "\t", headersSeparator: ",", headersKeySeparator: ":"}
	err := setProperties(conf.Table{
		"parse.key":             conf.Bool(&f.parseKey),
		"parse.headers":         conf.Bool(&f.parseHeaders),
		"ignore.error":          conf.Bool(&f.ignoreError),
		"key.separator":         conf.String(&f.keySeparator),
		"null.marker":           conf.String(&f.nullMarker),
		"headers.delimiter":     conf.String(&f.headersDelimiter),
		"headers.separator":     conf.String(&f.headersSeparator),
		"headers.key.separator": conf.String(&f.headersKeySeparator),
	}, properties)
	if err == nil && (f.keySeparator == "" || f.headersDelimiter == "" || f.headersSeparator == "" || f.headersKeySeparator == "") {
		err = usagef("a separator in --property is empty")
	}
	return f, err
}

// parse returns a record whose key and value point into line.
func (f *lineFormat) parse(line []byte) (record rillog.Record, err error) {
	if f.parseHeaders {
		var headers []byte
		if headers, line, err = f.cut(line, "headers.delimiter", f.headersDelimiter); err != nil {
			return record, err
		}
		if record.Headers, err = f.headers(f.nullable(headers)); err != nil {
			return record, err
		}
	}
	if f.parseKey {
		if record.Key, line, err = f.cut(line, "key.separator", f.keySeparator); err != nil {
			return record, err
		}
	}
	record.Key, record.Value = f.nullable(record.Key), f.nullable(line)
	return record, nil
}

// cut takes a field off the front. With ignore.error a missing one is nil.
func (f *lineFormat) cut(line []byte, name, separator string) (field, rest []byte, err error) {
	field, rest, found := bytes.Cut(line, []byte(separator))
	switch {
	case found:
		return field, rest, nil
	case f.ignoreError:
		return nil, line, nil
	}
	return nil, nil, fmt.Errorf("%s %q is missing", name, separator)
}

func (f *lineFormat) headers(text []byte) ([]rillog.Header, error) {
	if len(text) == 0 {
		return nil, nil
	}
	var headers []rillog.Header
	for pair := range strings.SplitSeq(string(text), f.headersSeparator) {
		key, value, found := strings.Cut(pair, f.headersKeySeparator)
		switch {
		case found:
			headers = append(headers, rillog.Header{Key: key, Value: f.nullable([]byte(value))})
		case f.ignoreError:
			headers = append(headers, rillog.Header{Key: key})
		default:
			return nil, fmt.Errorf("headers.key.separator %q is missing in header %d", f.headersKeySeparator, len(headers)+1)
		}
	}
	return headers, nil
}

func (f *lineFormat) nullable(field []byte) []byte {
	if f.nullMarker != "" && string(field) == f.nullMarker {
		return nil
	}
	return field
}
