package conf

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rillog/rillog"
)

// ErrUnknown tells a name that is no setting's from a bad value.
var ErrUnknown = errors.New("unknown")

// Table declares the settings of one configuration, by name. Like the flags of
// a flag.FlagSet, its values point at that configuration's fields.
type Table map[string]Value

// Names is sorted.
func (t Table) Names() []string { return slices.Sorted(maps.Keys(t)) }

// Set fails with rillog.ErrInvalidConfig. The kind, such as "producer", is for its message.
func (t Table) Set(kind, name, text string) error {
	value, ok := t[name]
	if !ok {
		return Unknown(kind, name, t.Names())
	}
	return value.Set(name, text)
}

// Describe gives the text of each setting that has a Format.
func (t Table) Describe() map[string]string {
	texts := map[string]string{}
	for name, value := range t {
		if value.Format != nil {
			texts[name] = value.Format()
		}
	}
	return texts
}

// Check reports the first field, by name, that its Value refuses.
func (t Table) Check() error {
	for _, name := range t.Names() {
		if check := t[name].Check; check != nil {
			if err := check(); err != nil {
				return fmt.Errorf("%w: %s %w", rillog.ErrInvalidConfig, name, err)
			}
		}
	}
	return nil
}

// Unknown is the rillog.ErrInvalidConfig for a name that is not among the known ones.
func Unknown(kind, name string, known []string) error {
	return fmt.Errorf("%w: %w %s setting %q%s", rillog.ErrInvalidConfig, ErrUnknown, kind, name, Suggest(name, known))
}
