package peer

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/wire"
)

// gatePatience is how long a request waits for the broker to be in the cluster.
const gatePatience = time.Second

// Gate turns clients away from a broker that is not in its cluster, as if it
// were down. Such a broker would name stale leaders, itself among them, and
// take writes that are bound to be cut. One that has always been alone has no
// successor, and goes on serving.
func (m *Member) Gate(inner wire.Handler) wire.Handler { return gate{inner, m} }

type gate struct {
	wire.Handler
	m *Member
}

func (st state) serves() bool { return st.told || st.served && !st.company }

func (g gate) Handle(ctx context.Context, from wire.Caller, req kmsg.Request) rillog.Reply {
	if st, _ := g.m.look(); st.serves() || wire.KindOf(req.Key()).Is(wire.BeforeJoin) {
		return g.Handler.Handle(ctx, from, req)
	}
	wait, cancel := context.WithTimeout(ctx, gatePatience)
	defer cancel()
	if _, err := g.m.await(wait, state.serves); err != nil {
		if g.m.life.Err() == nil {
			err = fmt.Errorf("%w: broker %d has no session with its coordinator, or awaits the controller", rillog.ErrBrokerNotAvailable, g.m.cfg.Self.ID)
		}
		return func(context.Context) (kmsg.Response, error) { return nil, err }
	}
	return g.Handler.Handle(ctx, from, req)
}
