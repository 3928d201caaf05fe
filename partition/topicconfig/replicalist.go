package topicconfig

import (
	"errors"
	"strconv"
	"strings"
)

// ReplicaList names some of a topic's replicas: none if empty, all if "*", and
// otherwise those spelled as in ",0:1,5:2,".
type ReplicaList string

// Has takes time in proportion to the list, so ask once for each Config.
func (l ReplicaList) Has(partition, broker int32) bool {
	return l == "*" || l != "" && strings.Contains(string(l), ","+spellReplica(uint64(partition), uint64(broker)))
}

func spellReplica(partition, broker uint64) string {
	return strconv.FormatUint(partition, 10) + ":" + strconv.FormatUint(broker, 10) + ","
}

func (l *ReplicaList) parse(value string) error {
	if value == "" || value == "*" {
		*l = ReplicaList(value)
		return nil
	}
	list := []byte{','}
	for _, item := range listItems(value) {
		left, right, _ := strings.Cut(item, ":")
		partition, badPartition := strconv.ParseUint(left, 10, 31)
		broker, badBroker := strconv.ParseUint(right, 10, 31)
		if badPartition != nil || badBroker != nil {
			return errors.New("must be a list of PARTITION:BROKER, or *")
		}
		list = append(list, spellReplica(partition, broker)...)
	}
	*l = ReplicaList(list)
	return nil
}
