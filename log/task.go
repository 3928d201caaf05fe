package log

import "context"

// task is work that others wait for. err is set before done is closed.
type task struct {
	done chan struct{}
	err  error
}

func newTask() *task { return &task{done: make(chan struct{})} }

func (t *task) finish(err error) {
	t.err = err
	close(t.done)
}

func (t *task) wait(ctx context.Context) error {
	select {
	case <-t.done:
		return t.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
