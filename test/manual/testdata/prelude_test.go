// What the manual's snippets may use without declaring it.
package snippet

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/broker/console"
	"github.com/rillog/rillog/broker/metrics"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/broker/security"
	"github.com/rillog/rillog/broker/shared"
	"github.com/rillog/rillog/broker/tracing"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/consumer/queue/outbox"
	"github.com/rillog/rillog/consumer/queue/queuetest"
	"github.com/rillog/rillog/consumer/stream"
	"github.com/rillog/rillog/consumer/table"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/coordinatortest"
	"github.com/rillog/rillog/coordinator/migrate"
	"github.com/rillog/rillog/coordinator/raft"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/coordinator/zookeeper"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/replica"
)

var (
	ctx context.Context
	err error

	b          *broker.Broker
	brokers    map[int32]*broker.Broker
	conn       rillog.Conn
	p          *producer.Producer
	c          *consumer.Consumer
	client     *admin.Client
	coord      *watch.Coordinator
	listener   net.Listener
	protection security.Config
	password   rillog.Secret
	current    []admin.Assignment
	emails     *queue.Queue[Email]
	accounts   *table.Table[Event]

	key, value         []byte
	rec, debit, credit rillog.Record
)

// The reader's own code.

type (
	Order struct{ Item string }
	Email struct{ To string }
	Event struct{ Amount int64 }
)

var (
	mux  *http.ServeMux
	db   *sql.DB
	tx   *sql.Tx
	user struct{ ID, Email string }

	apply         func(context.Context, *sql.Tx, Email) error
	bill          func(key, value []byte) error
	requireAdmin  func(http.Handler) http.Handler
	result        func(consumer.Record) rillog.Record
	send          func(context.Context, Email) error
	startDatabase func(*testing.T) coordinatortest.Cluster
)
