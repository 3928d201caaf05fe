package producer

import (
	"bytes"
	"runtime"
	"strconv"
)

// inCallback reports whether the caller is one of this producer's callbacks.
//
// Flush, Close and a send into a full buffer wait for the running callback to return,
// so when that callback is the caller they must not wait. Only the goroutine tells the
// two cases apart. A callback is given no context, so its calls have the same receiver
// and arguments as anyone's, and a flag that is set during callbacks would also release
// other goroutines early. Reading the id takes microseconds, and is done only before a wait.
func (p *Producer) inCallback() bool {
	id := goroutineID()
	return id != 0 && id == p.callbackGoroutine.Load()
}

// goroutineID reads the number from a stack trace, which starts "goroutine 12 [". It is 0 if that fails.
func goroutineID() uint64 {
	var buf [40]byte
	trace := bytes.TrimPrefix(buf[:runtime.Stack(buf[:], false)], []byte("goroutine "))
	number, _, _ := bytes.Cut(trace, []byte(" "))
	id, _ := strconv.ParseUint(string(number), 10, 64)
	return id
}
