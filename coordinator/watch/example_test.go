package watch_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/watch"
)

// A broker makes these calls on its coordinator. A program only opens one, for broker.Config.
func Example() {
	ctx := context.Background()
	dir, remove := scratch()
	defer remove()
	tree, err := watch.Open(ctx, watch.Config{Dir: dir})
	must(err)
	session, err := tree.Join(ctx, coordinator.Member{ID: 1, Directory: "first"})
	must(err)
	for update, err := range session.Updates(ctx) {
		must(err)
		if term := update.Elected; term != nil {
			must(term.Commit(ctx, []coordinator.Change{{Key: "/greeting", Value: []byte("hello")}}))
			break
		}
	}
	data, _, err := tree.Get(ctx, "/greeting")
	must(errors.Join(err, tree.Close(ctx)))
	fmt.Println(string(data))
	// Output: hello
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
