package rillog

import (
	"encoding/base64"
	"strconv"
	"time"
)

// Record is what a producer sends. A nil Key or Value stays nil and an empty
// one stays empty; a nil Value is a tombstone in a compacted topic.
type Record struct {
	Topic   string
	Key     []byte
	Value   []byte
	Headers []Header
	// Timestamp is kept to the millisecond. Zero means the time of sending.
	Timestamp time.Time
	// Route pins the record to a partition. Zero leaves that to the producer.
	Route Route
}

// Header is one name and value attached to a record. Names may repeat.
type Header struct {
	Key   string
	Value []byte
}

// Position is where a record is stored within its topic.
type Position struct {
	Partition int32
	// Offset is -1 where it is not known: after an error, or with acks=0.
	Offset int64
}

// Route is an optional choice of partition, made with [ToPartition].
type Route struct {
	partition int32
	chosen    bool
}

// ToPartition routes a record to one partition, whatever its key.
func ToPartition(partition int32) Route { return Route{partition: partition, chosen: true} }

// Partition returns the chosen partition, and whether one was chosen.
func (r Route) Partition() (int32, bool) { return r.partition, r.chosen }

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string `json:"Topic"`
	Partition int32  `json:"Partition"`
}

// String spells it as Kafka does: orders-0.
func (tp TopicPartition) String() string { return tp.Topic + "-" + strconv.Itoa(int(tp.Partition)) }

// TopicID tells a topic from earlier ones of the same name.
type TopicID [16]byte

// String spells the id as Kafka does.
func (id TopicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }
