package interop

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"
)

const (
	// patience bounds every wait for a client or a server. On a crowded machine a JVM takes minutes to start.
	patience = 5 * time.Minute
	// suitePatience bounds a run of another test suite, which is built first.
	suitePatience = 15 * time.Minute
	pollEvery     = 50 * time.Millisecond

	// repository is the root module's directory.
	repository = "../.."
)

var brokerKind = flag.String("broker", "rillog", "the broker that clients and tools face: rillog or kafka")

// built holds the programs that are compiled once for all tests.
var built string

func TestMain(m *testing.M) {
	var err error
	if built, err = os.MkdirTemp("", "rillog-interop"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer func() { _ = os.RemoveAll(built) }()
	defer endIdleJVMs()
	m.Run()
}
