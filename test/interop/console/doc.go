// Package console tests the web console in a real browser. Run .ci/console.
package console
