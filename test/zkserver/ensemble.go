package zkserver

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

// Peer is one server of an ensemble.
type Peer struct {
	// Dir holds its data, and must exist.
	Dir string
	// Clients, Quorum and Election are its addresses, all on one host.
	Clients, Quorum, Election string
}

// Ensemble is servers that replicate one tree. The caller runs their processes.
type Ensemble []Peer

// Command returns what starts the server at an index, or starts it again.
func (e Ensemble) Command(ctx context.Context, index int) (*exec.Cmd, error) {
	// A leader and a follower give each other up after 2 s of silence.
	settings := "syncLimit=10\ninitLimit=25\n"
	for i, p := range e {
		_, election, err := net.SplitHostPort(p.Election)
		if err != nil {
			return nil, err
		}
		settings += fmt.Sprintf("server.%d=%s:%s\n", i+1, p.Quorum, election)
	}
	self := e[index]
	if err := os.WriteFile(filepath.Join(self.Dir, "myid"), fmt.Append(nil, index+1), 0o600); err != nil {
		return nil, err
	}
	return server(ctx, "org.apache.zookeeper.server.quorum.QuorumPeerMain", self.Dir, self.Clients, settings)
}
