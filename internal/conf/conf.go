// Package conf declares settings once, and from that parses, checks and describes
// them, for brokers, topics and clients alike.
package conf

import (
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
)

// List splits a value at sep, trims the items and leaves out the empty ones.
func List(value, sep string) (items []string) {
	for item := range strings.SplitSeq(value, sep) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// CommaList is List for the usual separator.
func CommaList(value string) []string { return List(value, ",") }

// WholeNumber parses a number within bounds. Its error continues a sentence that names the setting.
func WholeNumber(value string, lowest, highest int64) (int64, error) {
	n, err := strconv.ParseInt(value, 10, 64)
	switch {
	case err == nil && n >= lowest && n <= highest:
		return n, nil
	case lowest == math.MinInt64 && highest == math.MaxInt64:
		return 0, errors.New("must be a whole number")
	case highest == math.MaxInt64:
		return 0, fmt.Errorf("must be a whole number, %d or more", lowest)
	default:
		return 0, fmt.Errorf("must be a whole number from %d to %d", lowest, highest)
	}
}

// SplitAddr reads HOST:PORT.
func SplitAddr(addr string) (host string, port int32, err error) {
	host, digits, _ := net.SplitHostPort(addr)
	n, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("%q is not HOST:PORT", addr)
	}
	return host, int32(n), nil
}

// ClassName shortens the name of a Java class, as org.apache.kafka.clients.consumer.RangeAssignor to range.
func ClassName(name, suffix string) string {
	name = strings.TrimSpace(name[strings.LastIndexByte(name, '.')+1:])
	return strings.ToLower(strings.TrimSuffix(name, suffix))
}
