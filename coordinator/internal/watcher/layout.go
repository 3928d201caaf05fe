package watcher

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
)

const plaintext = "PLAINTEXT"

// deletionsPath holds the one kind of request that Kafka's tools wrote as a node without data.
const deletionsPath = "/admin/delete_topics"

func memberPath(id int32) string { return znode.Join(znode.MembersPath, strconv.Itoa(int(id))) }

// registration is Kafka's version 5 of /brokers/ids/N, with the directory added.
type registration struct {
	Version   int                 `json:"version"`
	Host      *string             `json:"host"`
	Port      int32               `json:"port"`
	JMXPort   int                 `json:"jmx_port"`
	Endpoints []string            `json:"endpoints"`
	Protocols map[string]string   `json:"listener_security_protocol_map"`
	Features  map[string]struct{} `json:"features"`
	Timestamp string              `json:"timestamp"`
	Rack      string              `json:"rack,omitempty"`
	Directory string              `json:"directory_id"`
}

func encodeMember(m coordinator.Member, now int64) []byte {
	r := registration{
		Version: 5, Port: cmp.Or(m.Port, -1), JMXPort: -1,
		Endpoints: []string{}, Protocols: map[string]string{}, Features: map[string]struct{}{},
		Timestamp: strconv.FormatInt(now, 10), Rack: m.Rack, Directory: m.Directory,
	}
	if m.Host != "" {
		r.Host = &m.Host
		protocol := cmp.Or(m.Protocol, plaintext)
		r.Endpoints = []string{protocol + "://" + net.JoinHostPort(m.Host, strconv.Itoa(int(m.Port)))}
		r.Protocols[protocol] = protocol
	}
	data, _ := json.Marshal(r) // strings and numbers always encode
	return data
}

// decodeMember leaves out ID and Epoch, which the node's name and stat give.
func decodeMember(data []byte) (coordinator.Member, error) {
	var r registration
	if err := json.Unmarshal(data, &r); err != nil {
		return coordinator.Member{}, err
	}
	m := coordinator.Member{Port: max(r.Port, 0), Rack: r.Rack, Directory: r.Directory}
	if r.Host != nil {
		m.Host = *r.Host
	}
	if len(r.Endpoints) > 0 {
		if listener, _, _ := strings.Cut(r.Endpoints[0], "://"); r.Protocols[listener] != plaintext {
			m.Protocol = r.Protocols[listener]
		}
	}
	return m, nil
}

func encodeController(id int32, now int64) []byte {
	return fmt.Appendf(nil, `{"version":1,"brokerid":%d,"timestamp":"%d"}`, id, now)
}

func encodeNumber(n int32) []byte { return strconv.AppendInt(nil, int64(n), 10) }

func decodeNumber(path string, data []byte) (int32, error) {
	n, err := strconv.ParseUint(strings.TrimSpace(string(data)), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%w: %s holds %.40q, which is not a count", rillog.ErrCorrupt, path, data)
	}
	return int32(n), nil
}
