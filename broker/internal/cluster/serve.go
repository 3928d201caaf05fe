package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
)

// serveTimeout ends a request whose sender has vanished without a sign.
const serveTimeout = 2 * time.Minute

// HandleRequest serves wire.KeyControllerRequest with this broker's engine.
func (m *Member) HandleRequest(ctx context.Context, body []byte) ([]byte, error) {
	h, payload, err := m.receive(body)
	if err != nil || h.More {
		return nil, err
	}
	if st := m.state(); !st.enrolled || st.cluster != h.Cluster {
		return nil, fmt.Errorf("%w: it is not in cluster %.50s", rillog.ErrNotController, h.Cluster)
	}
	req, err := controller.NewRequest(h.Op)
	if err != nil {
		return nil, err
	}
	if err := req.UnmarshalArgs(payload); err != nil {
		return nil, invalid(h.Op, err)
	}
	if req.Traits().Ordered {
		if err := m.checkOrder(h); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, serveTimeout)
	defer cancel()
	failure := m.cfg.Engine.Call(ctx, req)
	result, err := req.MarshalResult()
	if err != nil {
		return nil, err
	}
	return encodeResponse(json.RawMessage(result), failure)
}

// series is one broker's requests of one ordered operation, of which the last must
// win. A copy that its sender gave up on can arrive after the next.
type series struct {
	from int32
	op   string
}

// maxSeries bounds what is remembered. Forgetting is safe but for a copy in flight just then.
const maxSeries = 1 << 14

func (m *Member) checkOrder(h header) error {
	key := series{from: h.From, op: h.Op}
	m.mu.Lock()
	defer m.mu.Unlock()
	if last := m.latest[key]; last.Run == h.Run && last.Serial > h.Serial {
		return fmt.Errorf("%w: a later %s has overtaken this one", rillog.ErrNetwork, h.Op)
	}
	if len(m.latest) >= maxSeries {
		clear(m.latest)
	}
	h.Run = h.Run[:min(len(h.Run), 64)]
	m.latest[key] = h
	return nil
}
