package metadata

// BrokerStatus says whether a live broker may lead and be in sync.
type BrokerStatus int8

// The statuses. Only active brokers are elected or join an ISR.
const (
	BrokerActive BrokerStatus = iota
	// BrokerStopping is a controlled shutdown. The broker keeps what nobody else can take.
	BrokerStopping
	// BrokerImpaired is a failed or stalled disk. The broker may become active again.
	BrokerImpaired
)
