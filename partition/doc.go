// Package partition is one replica of a partition: a log, with its role, its
// high watermark and the state that makes producers idempotent.
//
// A program gets a [Partition] from its broker, to read it and see its state.
// It shows this broker's copy alone. To write use package producer, and to read
// from whichever broker leads, package consumer.
//
//	part, err := b.Partition("orders", 0)
//	for entry, err := range part.Read(ctx, part.Offsets().Start) {
//		...
//	}
package partition
