// Package partition is one broker's replica of a partition: a log, with its role,
// its high watermark and the state that makes producers idempotent.
//
// A program gets a [Partition] from its broker. With it, it can append where the
// broker leads, read and follow committed records on any replica, and run one task
// in a cluster by watching the partition's leadership. To reach whichever broker
// leads, use packages producer and consumer.
//
//	part, err := b.Partition("orders", 0)
//	for entry, err := range part.Follow(ctx, part.Offsets().Start) {
//		...
//	}
//
// Package broker has runnable examples, under Broker.Partition.
//
// [Partition], [Offsets], [Leadership] and [ErrRemoved] are for applications. All
// else serves packages replica, controller and broker. It is wiring, and may change.
package partition
