package broker

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rillog/rillog/internal/conf"
	"github.com/rillog/rillog/partition/topicconfig"
)

// The makers of accessors are not inlined, or each setting would get its own copy of their closures.

//go:noinline
func number[N int | int64](lowest, highest int64, field func(*Config) *N) accessor {
	return accessor{
		set: func(c *Config, value string) error {
			n, err := conf.WholeNumber(value, lowest, highest)
			*field(c) = N(n)
			return err
		},
		get: func(c *Config) string { return strconv.FormatInt(int64(*field(c)), 10) },
	}
}

func count(field func(*Config) *int) accessor { return number(1, math.MaxInt32, field) }

// duration stops at a century, since the largest long is a common way to say never.
//
//go:noinline
func duration(unit time.Duration, lowest int64, field func(*Config) *time.Duration) accessor {
	const century = 100 * 365 * 24 * time.Hour
	return accessor{
		set: func(c *Config, value string) error {
			n, err := conf.WholeNumber(value, lowest, math.MaxInt64)
			*field(c) = time.Duration(min(n, int64(century/unit))) * unit
			return err
		},
		get: func(c *Config) string { return strconv.FormatInt(unitsIn(*field(c), unit), 10) },
	}
}

// unitsIn rounds up, so that a short time is not taken for the zero that means the default.
func unitsIn(d, unit time.Duration) int64 {
	n := d / unit
	if d%unit > 0 {
		n++
	}
	return int64(n)
}

// neverIfZero spells a time of zero, which means never, as -1.
func neverIfZero(a accessor) accessor {
	return accessor{set: unlimitedAs("", a).set, get: func(c *Config) string {
		if value := a.get(c); value != "0" {
			return value
		}
		return "-1"
	}}
}

// unlimitedAs takes Kafka's -1, for no limit, as another value, or as the default if that is empty.
//
//go:noinline
func unlimitedAs(instead string, a accessor) accessor {
	return accessor{get: a.get, set: func(c *Config, value string) error {
		if value == "-1" && instead == "" {
			return nil
		}
		if value == "-1" {
			value = instead
		}
		return a.set(c, value)
	}}
}

//go:noinline
func text(field func(*Config) *string) accessor {
	return accessor{
		set: func(c *Config, value string) error { *field(c) = value; return nil },
		get: func(c *Config) string { return *field(c) },
	}
}

// flag is off for the first choice, and on for any other.
//
//go:noinline
func flag(field func(*Config) *bool, choices ...string) accessor {
	return accessor{
		set: func(c *Config, value string) error {
			i := slices.Index(choices, strings.ToLower(value))
			if i < 0 {
				return fmt.Errorf("must be %s", strings.Join(choices, " or "))
			}
			*field(c) = i > 0
			return nil
		},
		get: func(c *Config) string {
			if *field(c) {
				return choices[1]
			}
			return choices[0]
		},
	}
}

// setID takes -1 as Kafka does, to mean that none is given.
func setID(c *Config, value string) error {
	id, err := conf.WholeNumber(value, -1, math.MaxInt32)
	switch {
	case err != nil || id == -1:
		return err
	case c.idGiven && c.ID != int32(id):
		return fmt.Errorf("must agree with broker.id, which is %d", c.ID)
	}
	c.ID, c.idGiven = int32(id), true
	return nil
}

func setDir(c *Config, value string) error {
	dirs := conf.CommaList(value)
	if len(dirs) != 1 {
		return errors.New("must name one directory")
	}
	c.Dir = dirs[0]
	return nil
}

func topicDefault(name string) accessor {
	return accessor{set: func(c *Config, value string) error {
		if _, err := topicconfig.Parse(map[string]string{name: value}); err != nil {
			return err
		}
		if c.TopicDefaults == nil {
			c.TopicDefaults = map[string]string{}
		}
		c.TopicDefaults[name] = value
		return nil
	}}
}

// topicDefaultIn converts to milliseconds, but for -1, which means no limit in any unit.
//
//go:noinline
func topicDefaultIn(unit time.Duration, name string) accessor {
	return accessor{set: func(c *Config, value string) error {
		n, err := conf.WholeNumber(value, -1, math.MaxInt32)
		if err != nil {
			return err
		}
		return topicDefault(name).set(c, strconv.FormatInt(max(-1, n*unit.Milliseconds()), 10))
	}}
}
