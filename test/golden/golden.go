// Package golden helps tests to pin wire and storage formats.
package golden

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Read returns the samples in a file whose lines are a name, a space and the sample.
// A release wrote them, so they are never written again.
func Read(t *testing.T, path string) map[string]string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	samples := map[string]string{}
	for line := range strings.Lines(string(data)) {
		name, sample, _ := strings.Cut(strings.TrimSpace(line), " ")
		samples[name] = sample
	}
	return samples
}

// AssertNamed checks that each of this module's fields within typ has a name in
// its tag, so that renaming the field changes no byte.
func AssertNamed(t *testing.T, typ reflect.Type, tag string) {
	t.Helper()
	switch typ.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		AssertNamed(t, typ.Elem(), tag)
	case reflect.Struct:
		for field := range typ.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get(tag), ",")
			if name == "-" || !field.IsExported() && !field.Anonymous || !strings.HasPrefix(typ.PkgPath(), "github.com/rillog/") {
				continue
			}
			assert.True(t, name != "" || field.Anonymous, "%s.%s has no name in a %s tag", typ, field.Name, tag)
			AssertNamed(t, field.Type, tag)
		}
	default:
	}
}
