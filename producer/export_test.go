package producer

import "github.com/rillog/rillog/internal/kafka"

// Murmur2 is the hash behind PartitionForKey, signed as in Java.
func Murmur2(data []byte) int32 { return int32(kafka.Murmur2(data)) }

// SkipToSequence moves an idle partition's next sequence number.
func (p *Producer) SkipToSequence(topic string, partition, sequence int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.topics[topic].partitions[partition].sequence.next.Sequence = sequence
}

// Held reports the bytes charged to the buffer, and the topics that are remembered.
func (p *Producer) Held() (bytes, topics int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.memory.used, len(p.topics)
}

// InFlight counts the requests that are filled and not yet answered.
func (p *Producer) InFlight() (requests int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.senders {
		requests += len(s.inFlight)
	}
	return requests
}
