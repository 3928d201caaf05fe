package log_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rillog/rillog/log"
)

func Example() {
	if err := writeAhead(context.Background()); err != nil {
		fmt.Println(err)
	}
	// Output:
	// 0 begin
	// 1 commit
}

func writeAhead(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "wal")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	store, err := log.Open(ctx, dir, log.StoreConfig{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close(ctx)) }()
	wal, err := store.Log(ctx, "wal", log.Config{})
	if err != nil {
		return err
	}
	// Both entries are on disk when Append returns.
	if _, err := wal.Append(ctx, log.Entry{Value: []byte("begin")}, log.Entry{Value: []byte("commit")}); err != nil {
		return err
	}
	for e, err := range wal.Entries(ctx, 0) {
		if err != nil {
			return err
		}
		fmt.Println(e.Offset, string(e.Value))
	}
	return nil
}
