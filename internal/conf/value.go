package conf

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rillog/rillog"
)

// Value ties the text of a setting to a field. The errors of its functions
// continue a sentence that names the setting.
type Value struct {
	// Parse stores the text. If it fails, the field is unchanged.
	Parse func(text string) error
	// Format gives the field as text. It is nil for a setting that is not described.
	Format func() string
	// Check judges a field that was assigned in Go, where zero means the default. It may be nil.
	Check func() error
}

// Set trims the text and parses it, with an error that names the setting and is a rillog.ErrInvalidConfig.
func (v Value) Set(name, text string) error {
	if err := v.Parse(strings.TrimSpace(text)); err != nil {
		return fmt.Errorf("%w: %s is %q but %w", rillog.ErrInvalidConfig, name, text, err)
	}
	return nil
}

// Then runs adjust after each Parse that succeeds.
func (v Value) Then(adjust func()) Value {
	parse := v.Parse
	v.Parse = func(text string) error {
		err := parse(text)
		if err == nil {
			adjust()
		}
		return err
	}
	return v
}

// Or also takes one special text, such as -1 for no limit, for which it runs store.
func (v Value) Or(special string, store func()) Value {
	parse := v.Parse
	v.Parse = func(text string) error {
		if text != special {
			return parse(text)
		}
		store()
		return nil
	}
	return v
}

// Func is a setting with a syntax of its own, which is not described.
func Func(parse func(text string) error) Value { return Value{Parse: parse} }

// String takes any text.
func String(field *string) Value {
	return Value{
		Parse:  func(text string) error { *field = text; return nil },
		Format: func() string { return *field },
	}
}

// Int is a whole number within bounds.
func Int[N ~int | ~int32 | ~int64](field *N, lowest, highest N) Value {
	return Value{
		Parse: func(text string) error {
			n, err := WholeNumber(text, int64(lowest), int64(highest))
			if err == nil {
				*field = N(n)
			}
			return err
		},
		Format: func() string { return strconv.FormatInt(int64(*field), 10) },
		Check: func() error {
			if *field < 0 && lowest >= 0 {
				return fmt.Errorf("is negative: %v", *field)
			}
			return nil
		},
	}
}

// Count is a positive int of Java's.
func Count(field *int) Value { return Int(field, 1, math.MaxInt32) }

// Century is the longest Duration, since the largest long is a common way to say never.
const Century = 100 * 365 * 24 * time.Hour

// Duration is a whole number of units, within bounds.
func Duration(field *time.Duration, unit time.Duration, lowest, highest int64) Value {
	var n int64
	v := Int(&n, lowest, highest).Then(func() { *field = time.Duration(min(n, int64(Century/unit))) * unit })
	v.Check = Int(field, 0, math.MaxInt64).Check
	v.Format = func() string {
		units := int64(*field / unit)
		if *field%unit > 0 {
			units++ // or a short time would read as the zero that means the default
		}
		return strconv.FormatInt(units, 10)
	}
	return v
}

// Millis is a positive number of milliseconds.
func Millis(field *time.Duration) Value { return Duration(field, time.Millisecond, 1, math.MaxInt64) }

// OneOf takes the names of the choices, in any case. Of several names for a
// value, the first in the alphabet describes it.
func OneOf[T comparable](field *T, choices map[string]T) Value {
	return choice(field, slices.Sorted(maps.Keys(choices)), func(name string) T { return choices[name] })
}

// Bool takes true and false.
func Bool(field *bool) Value {
	return choice(field, []string{"true", "false"}, func(name string) bool { return name == "true" })
}

// Not is Bool for a field that says the opposite, as DisableX does of x.enable.
func Not(field *bool) Value {
	return choice(field, []string{"true", "false"}, func(name string) bool { return name == "false" })
}

func choice[T comparable](field *T, names []string, valueOf func(name string) T) Value {
	return Value{
		Parse: func(text string) error {
			for _, name := range names {
				if strings.EqualFold(name, strings.TrimSpace(text)) {
					*field = valueOf(name)
					return nil
				}
			}
			return fmt.Errorf("must be %s", strings.Join(names, " or "))
		},
		Format: func() string {
			for _, name := range names {
				if valueOf(name) == *field {
					return name
				}
			}
			return fmt.Sprint(*field)
		},
	}
}
