// Package faults holds only tests: they run every kind of client on a cluster
// that a seed breaks, and check what the clients were told. See docs/testing.md.
package faults
