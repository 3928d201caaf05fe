// Package kafka holds the names and conventions of Kafka's protocol that clients and brokers share.
package kafka

import (
	"fmt"

	"github.com/rillog/rillog"
)

// The internal topics.
const (
	OffsetsTopic     = "__consumer_offsets"
	TransactionTopic = "__transaction_state"
)

// IsInternal reports whether only brokers may write the topic.
func IsInternal(topic string) bool {
	return topic == OffsetsTopic || topic == TransactionTopic || IsQueueLog(topic)
}

// MaxTopicName leaves room for a partition number in a 255-byte file name.
const MaxTopicName = 249

// CheckTopicName applies Kafka's rules. Its error is an ErrInvalidTopic.
func CheckTopicName(name string) error {
	switch {
	case name == "":
		return fmt.Errorf("%w: the name is empty", rillog.ErrInvalidTopic)
	case name == "." || name == "..":
		return fmt.Errorf("%w: the name cannot be %q", rillog.ErrInvalidTopic, name)
	case len(name) > MaxTopicName:
		return fmt.Errorf("%w: the name is %d bytes long, and the limit is %d", rillog.ErrInvalidTopic, len(name), MaxTopicName)
	}
	for _, r := range name {
		legal := r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '.' || r == '_' || r == '-'
		if !legal {
			return fmt.Errorf("%w: %q contains %q; use ASCII letters, digits, '.', '_' and '-'", rillog.ErrInvalidTopic, name, r)
		}
	}
	return nil
}
