package console_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/console"
)

func Example() {
	ctx := context.Background()
	b, stop := embedded(ctx)
	defer stop()

	pages := console.New(b, console.Config{})
	mux := http.NewServeMux()
	mux.Handle("/admin/rillog", pages) // behind your own authentication

	page := httptest.NewRecorder()
	mux.ServeHTTP(page, httptest.NewRequestWithContext(ctx, http.MethodGet, "/admin/rillog", nil))
	fmt.Println(page.Code)
	must(pages.Close(ctx))
	// Output: 200
}

// embedded opens a broker in a directory that stop removes.
func embedded(ctx context.Context) (b *broker.Broker, stop func()) {
	dir, err := os.MkdirTemp("", "rillog-example")
	must(err)
	b, err = broker.Open(ctx, broker.Config{Dir: dir})
	must(err)
	return b, func() { must(errors.Join(b.Close(ctx), os.RemoveAll(dir))) }
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
