package main

import (
	"bytes"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/conf"
)

// recordFormat appends a record's line to dst.
type recordFormat func(dst []byte, r *consumer.Record) ([]byte, error)

// textFormat prints what Kafka's console consumer prints.
type textFormat struct {
	timestamp, partition, offset, headers, key, value   bool
	keySeparator, lineSeparator, headersSeparator, null string
	appendKey, appendValue                              fieldFormat
}

// fieldFormat appends a key or value that is not nil.
type fieldFormat func(dst, field []byte) ([]byte, error)

func parseRecordFormat(properties []string) (recordFormat, error) {
	f := &textFormat{value: true, keySeparator: "\t", lineSeparator: "\n", headersSeparator: ",", null: "null"}
	keyType, valueType := "string", "string"
	err := setProperties(conf.Table{
		"print.timestamp":    conf.Bool(&f.timestamp),
		"print.partition":    conf.Bool(&f.partition),
		"print.offset":       conf.Bool(&f.offset),
		"print.headers":      conf.Bool(&f.headers),
		"print.key":          conf.Bool(&f.key),
		"print.value":        conf.Bool(&f.value),
		"key.separator":      conf.String(&f.keySeparator),
		"line.separator":     conf.String(&f.lineSeparator),
		"headers.separator":  conf.String(&f.headersSeparator),
		"null.literal":       conf.String(&f.null),
		"key.deserializer":   conf.String(&keyType),
		"value.deserializer": conf.String(&valueType),
	}, properties)
	if err == nil {
		f.appendKey, err = fieldFormatOf(keyType)
	}
	if err == nil {
		f.appendValue, err = fieldFormatOf(valueType)
	}
	return f.append, err
}

func fieldFormatOf(deserializer string) (fieldFormat, error) {
	switch conf.ClassName(deserializer, "Deserializer") {
	case "string", "bytearray":
		return appendRaw, nil
	case "integer":
		return appendDecoded(consumer.Int32), nil
	case "long":
		return appendDecoded(consumer.Int64), nil
	case "double":
		return appendDecoded(consumer.Float64), nil
	}
	return nil, usagef("unknown deserializer %q; the choices are string, integer, long and double", deserializer)
}

func appendRaw(dst, field []byte) ([]byte, error) { return append(dst, field...), nil }

func appendDecoded[N int32 | int64 | float64](decode func([]byte) (N, error)) fieldFormat {
	return func(dst, field []byte) ([]byte, error) {
		n, err := decode(field)
		return fmt.Append(dst, n), err
	}
}

func (f *textFormat) append(dst []byte, r *consumer.Record) (_ []byte, err error) {
	separator := ""
	field := func(label string) []byte {
		dst = append(append(dst, separator...), label...)
		separator = f.keySeparator
		return dst
	}
	if f.timestamp && r.Timestamp.IsZero() {
		dst = field("NO_TIMESTAMP")
	} else if f.timestamp && r.LogAppendTime {
		dst = strconv.AppendInt(field("LogAppendTime:"), r.Timestamp.UnixMilli(), 10)
	} else if f.timestamp {
		dst = strconv.AppendInt(field("CreateTime:"), r.Timestamp.UnixMilli(), 10)
	}
	if f.partition {
		dst = strconv.AppendInt(field("Partition:"), int64(r.Partition), 10)
	}
	if f.offset {
		dst = strconv.AppendInt(field("Offset:"), r.Offset, 10)
	}
	if f.headers {
		dst = f.appendHeaders(field(""), r.Headers)
	}
	if f.key {
		if dst, err = f.appendField(field(""), r.Key, f.appendKey); err != nil {
			return nil, fmt.Errorf("key: %w", err)
		}
	}
	if f.value {
		if dst, err = f.appendField(field(""), r.Value, f.appendValue); err != nil {
			return nil, fmt.Errorf("value: %w", err)
		}
	}
	return append(dst, f.lineSeparator...), nil
}

func (f *textFormat) appendField(dst, field []byte, format fieldFormat) ([]byte, error) {
	if field == nil {
		return append(dst, f.null...), nil
	}
	return format(dst, field)
}

func (f *textFormat) appendHeaders(dst []byte, headers []rillog.Header) []byte {
	if len(headers) == 0 {
		return append(dst, "NO_HEADERS"...)
	}
	for i, h := range headers {
		if i > 0 {
			dst = append(dst, f.headersSeparator...)
		}
		dst = append(append(append(dst, h.Key...), ':'), h.Value...)
		if h.Value == nil {
			dst = append(dst, f.null...)
		}
	}
	return dst
}

// payloadView is a record's content in JSON.
type payloadView struct {
	Key     blob         `json:"key"`
	Value   blob         `json:"value"`
	Headers []headerView `json:"headers"`
}

type headerView struct {
	Key   string `json:"key"`
	Value blob   `json:"value"`
}

func payloadOf(key, value []byte, headers []rillog.Header) payloadView {
	view := payloadView{key, value, make([]headerView, len(headers))}
	for i, h := range headers {
		view.Headers[i] = headerView{h.Key, h.Value}
	}
	return view
}

// blob is null, a string, or {"base64": ...} for bytes that a JSON string would mangle.
type blob []byte

func (b blob) MarshalJSON() ([]byte, error) {
	switch {
	case b == nil:
		return []byte("null"), nil
	case utf8.Valid(b):
		return appendEncoded(nil, string(b))
	}
	return appendEncoded(nil, map[string][]byte{"base64": b})
}

func appendJSON(dst []byte, r *consumer.Record) ([]byte, error) {
	millis := int64(-1)
	if !r.Timestamp.IsZero() {
		millis = r.Timestamp.UnixMilli()
	}
	return appendEncoded(dst, struct {
		Topic     string `json:"topic"`
		Partition int32  `json:"partition"`
		Offset    int64  `json:"offset"`
		Timestamp *int64 `json:"timestamp"`
		payloadView
	}{r.Topic, r.Partition, r.Offset, known(millis), payloadOf(r.Key, r.Value, r.Headers)})
}

// appendEncoded appends a line of JSON.
func appendEncoded[T any](dst []byte, value T) ([]byte, error) {
	buffer := bytes.NewBuffer(dst)
	err := jsonEncoder(buffer).Encode(value)
	return buffer.Bytes(), err
}
