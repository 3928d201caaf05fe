package replication

import (
	"context"

	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/metadata"
	"github.com/rillog/rillog/internal/rescue"
)

// Served is the side of a Replica that clients' requests use. Package partition describes each method.
type Served interface {
	Append(context.Context, metadata.Append) (metadata.Appended, error)
	Await(context.Context, metadata.Appended) error
	Delete(context.Context, metadata.Trim) (int64, error)

	Guard(batch.Producer) (metadata.Guard, error)
	End(context.Context, metadata.Ending) (metadata.Appended, error)
	AwaitEnd(context.Context, metadata.Appended) error
	Producers() ([]metadata.ProducerState, error)

	Fetch(context.Context, metadata.Fetch) (metadata.Fetched, error)
	Watch(metadata.Waker)
	Unwatch(metadata.Waker)
	Lookup(context.Context, metadata.Lookup) (metadata.Found, error)
	EpochEnd(metadata.EpochQuery) (metadata.Found, error)
	Start() int64
	Size() int64
}

// Kept is the side of a Replica that takes the controller's orders, and the broker's upkeep.
type Kept interface {
	Role() metadata.Role
	SetRole(context.Context, metadata.Role) error
	Retire(metadata.Retirement)
	Drain(context.Context, metadata.Retirement) error

	Expire(context.Context, metadata.Upkeep) error
	Compact(context.Context, metadata.Upkeep) error
	Scrub(context.Context, rescue.Pace) error
}
