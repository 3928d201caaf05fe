package producer

import (
	"context"
	"errors"

	"github.com/rillog/rillog"
)

// ErrDropped is for an interceptor to return when it drops a record on purpose.
var ErrDropped = errors.New("record was dropped by an interceptor")

// Interceptor sees records before they are sent, and their outcomes. Either
// function may be nil. Both may be called concurrently.
type Interceptor struct {
	// OnSend returns the record to send in place of rec, before its partition is
	// picked. The slices of rec are the sender's: replace them, do not change
	// them. An error, such as ErrDropped, drops the record and is what the send returns.
	OnSend func(ctx context.Context, rec rillog.Record) (rillog.Record, error)
	// OnAck is told the outcome of every send, refused and dropped ones too, just
	// before its sender is.
	OnAck func(topic string, pos rillog.Position, err error)
}

func (p *Producer) intercept(ctx context.Context, rec *rillog.Record) error {
	for _, i := range p.cfg.Interceptors {
		if i.OnSend != nil {
			changed, err := i.OnSend(ctx, *rec)
			if err != nil {
				return err
			}
			*rec = changed
		}
	}
	return nil
}

func (p *Producer) interceptOutcome(topic string, pos rillog.Position, err error) {
	for _, i := range p.cfg.Interceptors {
		if i.OnAck != nil {
			i.OnAck(topic, pos, err)
		}
	}
}
