package broker_test

import (
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/security"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// withStoredUsers has no ACLs, and no fixed user but the broker.
func withStoredUsers() security.Config {
	return security.Config{Mechanisms: []rillog.Mechanism{rillog.Plain}, Login: loginOf("broker")}
}

func setPassword(t *testing.T, conn rillog.Conn, user string, password rillog.Secret) {
	t.Helper()
	require.NoError(t, admin.New(conn).SetPassword(t.Context(), admin.Credential{User: user, Mechanism: rillog.ScramSHA256, Iterations: 4096}, password))
}

func TestAChangeOfAUserEndsItsConnectionsOnEveryBroker(t *testing.T) {
	for name, change := range map[string]func(*testing.T, *broker.Broker){
		"new password": func(t *testing.T, b *broker.Broker) { setPassword(t, b, "alice", "new") },
		"deletion": func(t *testing.T, b *broker.Broker) {
			require.NoError(t, admin.New(b).DeletePassword(t.Context(), "alice", rillog.ScramSHA256))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withSharedTree(t, func(t *testing.T, s shared) {
				var brokers []*broker.Broker
				for id := range int32(2) {
					host := s.net.Boot(fmt.Sprint("n", id))
					listener, err := host.Listen(fmt.Sprint("n", id, ":9092"))
					require.NoError(t, err)
					b, err := broker.Open(t.Context(),
						broker.Config{FS: simdisk.New(1), Dial: host.Dial, Dir: dir, ID: id + 1, Coordinator: s.handle(), Listener: listener, Security: withStoredUsers()})
					require.NoError(t, err)
					closeAtEnd(t, b)
					brokers = append(brokers, b)
				}
				setPassword(t, brokers[0], "alice", passwordOf("alice"))
				setPassword(t, brokers[0], "bob", passwordOf("bob"))
				createTopic(t, brokers[0], "t", nil)
				time.Sleep(time.Second) // of fake time, for the other broker to hear
				clients := s.net.Boot("clients")
				connect := func(b *broker.Broker, user string) rawClient {
					conn, err := clients.Dial(t.Context(), b.Addr())
					require.NoError(t, err)
					t.Cleanup(func() { _ = conn.Close() })
					return rawClient{conn}.logIn(t, user)
				}

				var alices []<-chan error
				var bobs []rawClient
				for _, b := range brokers {
					idle := connect(b, "alice")
					alices = append(alices, blocked(t, func() error { _, err := idle.frame(); return err }))
					bobs = append(bobs, connect(b, "bob"))
				}
				topic, err := admin.New(brokers[0]).DescribeTopic(t.Context(), "t")
				require.NoError(t, err)
				fetching := connect(brokers[topic.Partitions[0].Leader-1], "alice")
				alices = append(alices, blocked(t, func() error {
					_, err := fetching.ask(&kmsg.FetchRequest{Version: 4, ReplicaID: -1, MaxWaitMillis: 60_000, MinBytes: 1, MaxBytes: 1000,
						Topics: []kmsg.FetchRequestTopic{{Topic: "t", Partitions: []kmsg.FetchRequestTopicPartition{{PartitionMaxBytes: 1000}}}}})
					return err
				}))
				setPassword(t, brokers[0], "carol", "c")
				time.Sleep(time.Second)
				synctest.Wait()
				for _, ended := range alices {
					require.Empty(t, ended)
				}

				began := time.Now()
				change(t, brokers[1])
				for _, ended := range alices {
					require.ErrorIs(t, <-ended, io.EOF)
				}
				assert.Less(t, time.Since(began), time.Second)
				for _, bob := range bobs {
					answerTo[*kmsg.MetadataResponse](t, bob, &kmsg.MetadataRequest{})
				}
			})
		})
	}
}

func TestAUserWhoChangesItsOwnPasswordIsAnsweredAndThenCutOff(t *testing.T) {
	b := openSecured(t, withStoredUsers())
	setPassword(t, b, "alice", passwordOf("alice"))
	alice := connectAs(t, b, "alice")
	change := &kmsg.AlterUserSCRAMCredentialsRequest{}
	for _, user := range []string{"alice", "bob"} {
		change.Upsertions = append(change.Upsertions,
			kmsg.AlterUserSCRAMCredentialsRequestUpsertion{Name: user, Mechanism: 1, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: make([]byte, 32)})
	}
	results := answerTo[*kmsg.AlterUserSCRAMCredentialsResponse](t, alice, change).Results
	require.Len(t, results, 2)
	for _, r := range results {
		assert.Zero(t, r.ErrorCode, r.User)
	}
	_, err := alice.frame()
	require.ErrorIs(t, err, io.EOF)
}
