package controller_test

import (
	"runtime/debug"
	"testing"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // these tests make much garbage, and keep little
	m.Run()
}
