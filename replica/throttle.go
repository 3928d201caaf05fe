package replica

import (
	"strconv"
	"sync"
	"time"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

// throttle limits the bytes a second that this broker sends, or receives, for
// throttled replicas outside the ISR. A batch is never split, so it can run into debt.
type throttle struct {
	setting string
	broker  int32

	mu     sync.Mutex
	shared *metadata.Shared // that rate was read from
	rate   float64          // 0 for none
	// credit is what may be spent as of at. It saves up for a second at most.
	credit float64
	at     time.Time
}

// allowance returns the bytes that may be sent now, and if none how long that lasts.
func (t *throttle) allowance(view *metadata.View, now time.Time) (int, time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if shared := view.Image().Shared; shared != t.shared {
		if rate := rateIn(shared, t.setting, t.broker); rate != t.rate {
			t.rate, t.credit, t.at = rate, 0, now
		}
		t.shared = shared
	}
	if t.rate == 0 {
		return partition.Unlimited, 0
	}
	if now.After(t.at) {
		t.credit, t.at = min(t.rate, t.credit+t.rate*now.Sub(t.at).Seconds()), now
	}
	if t.credit < 0 {
		return 0, time.Duration(min(-t.credit/t.rate, 1)*float64(time.Second)) + time.Millisecond
	}
	return int(min(max(t.credit, t.rate/10, 1), maxFetchBytes)), 0
}

func (t *throttle) spend(bytes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.credit -= float64(bytes)
}

// rateIn prefers the broker's own setting to the cluster's.
func rateIn(shared *metadata.Shared, setting string, broker int32) float64 {
	if shared == nil {
		return 0
	}
	for _, key := range []string{metadata.BrokerSettingsPrefix + strconv.Itoa(int(broker)), metadata.ClusterSettingsKey} {
		if settings, err := metadata.Decode[metadata.Settings](shared.Values[key]); err == nil {
			if rate, err := strconv.ParseInt(settings.Config[setting], 10, 64); err == nil {
				return float64(max(rate, 1))
			}
		}
	}
	return 0
}
