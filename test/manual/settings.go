package manual

import (
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A table of settings is headed by its type, as in `producer.Config`, and a row
// names one or more fields, as in `Groups.MaxSize`.
func heading[C any]() string { return "`" + reflect.TypeFor[C]().String() + "`" }

// CheckFields wants each exported field of C in one row, and no other.
func CheckFields[C any](p Page) (faults []string) {
	var listed []string
	for _, row := range p.Rows(heading[C]()) {
		listed = append(listed, Code(row[heading[C]()])...)
	}
	fields := fieldsOf(p, *new(C))
	for i, name := range listed {
		if _, ok := fields[name]; !ok {
			faults = append(faults, name+" is not a field")
		} else if slices.Contains(listed[:i], name) {
			faults = append(faults, name+" has two rows")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(listed, name) {
			faults = append(faults, name+" has no row")
		}
	}
	return faults
}

// CheckDefaults is CheckFields, and also compares the column "Default" with a C
// whose defaults are filled in. Words gives the value of each cell that is
// neither a quantity, a text nor a word for zero.
func CheckDefaults[C any](p Page, defaults C, words map[string]any) []string {
	faults, fields := CheckFields[C](p), fieldsOf(p, defaults)
	for _, row := range p.Rows(heading[C]()) {
		for _, name := range Code(row[heading[C]()]) {
			if value, ok := fields[name]; ok && !means(row["Default"], value, words) {
				faults = append(faults, fmt.Sprintf("%s is %v by default, not %s", name, value, row["Default"]))
			}
		}
	}
	return faults
}

// samples has, for every setting, a value that it takes and that is not its zero.
var samples = strings.Fields("7 1 7000000 true false latest gzip range PLAINTEXT://host:1")

// CheckNames wants the column "Kafka's name" to have exactly these names, each in
// the rows of the fields that it sets. A cell may add the value: `name=value`.
func CheckNames[C any](p Page, names []string, set func(c *C, name, value string) error) (faults []string) {
	listed, values := map[string][]string{}, map[string][]string{}
	for _, row := range p.Rows(heading[C]()) {
		for _, cell := range Code(row["Kafka's name"]) {
			name, value, given := strings.Cut(cell, "=")
			listed[name] = append(listed[name], Code(row[heading[C]()])...)
			if values[name] = samples; given {
				values[name] = []string{value}
			}
		}
	}
	for _, name := range names {
		if listed[name] == nil {
			faults = append(faults, name+" has no row")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		changed := map[string]bool{}
		for _, value := range values[name] {
			if c := new(C); set(c, name, value) == nil {
				for field, v := range fieldsOf(p, *c) {
					if !v.IsZero() {
						changed[field] = true
					}
				}
			}
		}
		slices.Sort(listed[name])
		if got := slices.Sorted(maps.Keys(changed)); !slices.Contains(names, name) {
			faults = append(faults, name+" is not a setting")
		} else if !slices.Equal(got, listed[name]) {
			faults = append(faults, fmt.Sprintf("%s sets %v, not %v", name, got, listed[name]))
		}
	}
	return faults
}

// fieldsOf returns the exported fields by name. It goes into a struct if a row does.
func fieldsOf[C any](p Page, c C) map[string]reflect.Value {
	rows, fields := p.Rows(heading[C]()), map[string]reflect.Value{}
	var walk func(prefix string, v reflect.Value)
	walk = func(prefix string, v reflect.Value) {
		for field, value := range v.Fields() {
			name, inner := prefix+field.Name, value
			if inner.Kind() == reflect.Pointer {
				if inner = value.Elem(); value.IsNil() {
					inner = reflect.Zero(field.Type.Elem())
				}
			}
			entered := func(row Row) bool { return strings.Contains(row[heading[C]()], "`"+name+".") }
			switch {
			case !field.IsExported():
			case inner.Kind() == reflect.Struct && slices.ContainsFunc(rows, entered):
				walk(name+".", inner)
			default:
				fields[name] = value
			}
		}
	}
	walk("", reflect.ValueOf(c))
	return fields
}

var (
	times = map[string]time.Duration{"ms": time.Millisecond, "s": time.Second, "min": time.Minute, "h": time.Hour, "days": 24 * time.Hour}
	sizes = map[string]int64{"": 1, "KiB": 1 << 10, "MiB": 1 << 20}
)

func means(cell string, v reflect.Value, words map[string]any) bool {
	if want, ok := words[cell]; ok {
		if v.Kind() == reflect.Func {
			return v.Pointer() == reflect.ValueOf(want).Pointer()
		}
		return reflect.DeepEqual(want, v.Interface())
	}
	if logger, _ := v.Interface().(*slog.Logger); logger != nil {
		return cell == "none" && logger.Handler() == slog.DiscardHandler
	}
	if v.IsZero() {
		return slices.Contains([]string{"none", "required", "automatic", "0", "`false`"}, cell)
	}
	digits, unit, _ := strings.Cut(strings.ReplaceAll(cell, ",", ""), " ")
	n, err := strconv.ParseInt(digits, 10, 64)
	if d, ok := v.Interface().(time.Duration); ok {
		return err == nil && d == time.Duration(n)*times[unit]
	}
	if v.CanInt() {
		return err == nil && v.Int() == n*sizes[unit]
	}
	return cell == fmt.Sprintf("`%v`", v)
}
