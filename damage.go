package rillog

import (
	"fmt"
	"strings"
)

// Damage is one fault in a file, as broker.Verify and raft.Verify find it.
type Damage struct {
	File string `json:"file"`
	// Position and Size give the damaged bytes. Size is 0 if the fault is the file's as a whole.
	Position int64 `json:"position"`
	Size     int64 `json:"size"`
	// The records from offset First up to Next cannot be read. They are equal if none is known to be lost.
	First   int64  `json:"first"`
	Next    int64  `json:"next"`
	Problem string `json:"problem"`
	// Harmless says that a repair loses nothing.
	Harmless bool `json:"harmless"`
	// Remedy is what a repair does. It is empty if there is none.
	Remedy string `json:"remedy"`
}

// String gives the file, the bytes, the offsets and the problem.
func (d Damage) String() string {
	var text strings.Builder
	text.WriteString(d.File)
	if d.Size > 0 {
		fmt.Fprintf(&text, ", bytes %d to %d", d.Position, d.Position+d.Size-1)
	}
	if d.Next > d.First {
		fmt.Fprintf(&text, ", offsets %d to %d", d.First, d.Next-1)
	}
	return text.String() + ": " + d.Problem
}
