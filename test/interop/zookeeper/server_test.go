//go:build linux

package zookeeper

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/rillog/rillog/test/zkserver"
)

const testTimeout = 40 * time.Second

// shared serves all tests, each under a chroot of its own.
var shared zkserver.Server

func TestMain(m *testing.M) {
	if os.Getenv(childServer) != "" {
		os.Exit(child())
	}
	dir, err := os.MkdirTemp("", "rillog-zookeeper")
	if shared.Dir = dir; err == nil {
		err = shared.Start()
	}
	code := 1
	if err == nil {
		code = m.Run()
		shared.Kill()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	return ctx
}
