package api

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
)

// Admin serves the requests about the cluster, its topics and their settings.
type Admin struct {
	BrokerID   int32
	View       *metadata.View
	Controller controller.Caller
	// AutoCreateTopics is auto.create.topics.enable.
	AutoCreateTopics bool
	// TopicDefaults is the map that the controller was given.
	TopicDefaults map[string]string
	// BrokerSettings holds the broker's other settings that were given, and
	// BrokerDefaults their defaults, by their Kafka names, to be described.
	BrokerSettings, BrokerDefaults map[string]string

	cache *partitionCache
}

// Routes lists the requests that it serves.
func (a Admin) Routes() []Route {
	a.cache = new(partitionCache)
	return []Route{
		async(a.metadata),
		async(a.describeTopicPartitions),
		Direct(a.describeCluster),
		Direct(a.createTopics),
		Direct(a.deleteTopics),
		Direct(a.createPartitions),
		Direct(a.electLeaders),
		Direct(a.alterReassignments),
		Direct(a.listReassignments),
		Direct(a.describeConfigs),
		async(a.listConfigResources),
		Direct(a.alterConfigs),
		Direct(a.incrementalAlterConfigs),
	}
}

// controllerWait bounds a wait for the controller where the request sets no limit.
// It is below the 30 s that clients wait by default, so that they get the cause.
const controllerWait = 25 * time.Second

func withControllerTimeout(ctx context.Context, millis int32) (context.Context, context.CancelFunc) {
	if millis <= 0 {
		return context.WithTimeout(ctx, controllerWait)
	}
	return context.WithTimeout(ctx, time.Duration(millis)*time.Millisecond)
}

// eachOnce yields the first item for each key, with an error if the key comes again.
func eachOnce[T any, K comparable](items []T, key func(T) K) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		counts := make(map[K]int)
		for _, item := range items {
			counts[key(item)]++
		}
		for _, item := range items {
			n := counts[key(item)]
			delete(counts, key(item))
			var err error
			if n > 1 {
				err = fmt.Errorf("%w: it is named %d times in one request", rillog.ErrInvalidRequest, n)
			}
			if n > 0 && !yield(item, err) {
				return
			}
		}
	}
}

// topicRef reads the fields of a request that names a topic either way.
func topicRef(name *string, id [16]byte) controller.TopicRef {
	ref := controller.TopicRef{ID: id}
	if name != nil {
		ref.Name = *name
	}
	return ref
}

// knownTopic says why the image has no such topic.
func knownTopic(image *metadata.Image, name string) (*metadata.Topic, error) {
	if t := image.Topic(name); t != nil {
		return t, nil
	}
	if err := kafka.CheckTopicName(name); err != nil {
		return nil, err
	}
	return nil, unknownOrNotJoined(image, fmt.Errorf("%w: %q", rillog.ErrUnknownTopicOrPartition, name))
}
