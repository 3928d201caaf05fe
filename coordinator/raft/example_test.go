package raft_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rillog/rillog/coordinator/raft"
)

// Without Peers a node forms a cluster alone, and opens no socket.
func Example() {
	ctx := context.Background()
	dir, remove := scratch()
	defer remove()
	node, err := raft.Open(ctx, raft.Config{Dir: dir, ID: 1})
	must(err)
	must(node.Ready(ctx))
	nodes, err := node.Nodes(ctx)
	must(errors.Join(err, node.Close(ctx)))
	fmt.Println(nodes[0].ID, nodes[0].Voter)
	// Output: 1 true
}

func scratch() (dir string, remove func()) {
	dir, err := os.MkdirTemp("", "rillog-example")
	must(err)
	return dir, func() { must(os.RemoveAll(dir)) }
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
