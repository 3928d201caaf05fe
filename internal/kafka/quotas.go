package kafka

// The types of entity that a quota is set for, and the names of the quotas.
const (
	UserEntity   = "user"
	ClientEntity = "client-id"

	ProduceQuota = "producer_byte_rate"
	FetchQuota   = "consumer_byte_rate"
)
