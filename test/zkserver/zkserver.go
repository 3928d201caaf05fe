// Package zkserver runs Debian's ZooKeeper on loopback, for tests.
package zkserver

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const (
	classpath = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar"
	patience  = 60 * time.Second
)

// Server is a ZooKeeper in a child process.
type Server struct {
	// Dir holds its data.
	Dir string

	mu sync.Mutex
	// addr is empty unless the child is listening there.
	addr string
	stop func()
}

func java(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "java", append([]string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m", "-cp", classpath}, args...)...)
	cmd.SysProcAttr = ChildAttributes()
	return cmd
}

// server writes the settings to dir, and returns the command that reads them.
func server(ctx context.Context, class, dir, addr, more string) (*exec.Cmd, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	// Without syncs a busy disk expires no session, and a killed server still loses nothing.
	config, settings := filepath.Join(dir, "zoo.cfg"), fmt.Appendf(nil, "clientPortAddress=%s\nclientPort=%s\ndataDir=%s\ntickTime=200\nmaxSessionTimeout=30000\n"+
		"admin.enableServer=false\nmaxClientCnxns=0\nforceSync=no\npreAllocSize=1024\n"+
		"metricsProvider.className=org.apache.zookeeper.metrics.impl.NullMetricsProvider\n%s", host, port, dir, more)
	// With no hand-over to workers, no cache of replies, no digest and no metrics, a request costs half as much.
	return java(ctx, "-Xms256m", "-Dzookeeper.nio.numWorkerThreads=0", "-Dzookeeper.digest.enabled=false",
		"-Dzookeeper.maxResponseCacheSize=0", "-Dzookeeper.maxGetChildrenResponseCacheSize=0", class, config), os.WriteFile(config, settings, 0o600)
}

// Start returns once the server answers. Each start takes a new port.
func (s *Server) Start() error {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	addr := free.Addr().(*net.TCPAddr)
	ctx, cancel := context.WithCancel(context.Background())
	defer time.AfterFunc(patience, cancel).Stop()
	cmd, err := server(ctx, "org.apache.zookeeper.server.ZooKeeperServerMain", s.Dir, addr.String(), "")
	if err := errors.Join(free.Close(), err); err != nil {
		return err
	}
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("start ZooKeeper, which .ci/zookeeper installs: %w", err)
	}
	stop := func() { cancel(); _ = cmd.Wait() } // killed is what it should be
	// The log, not a probe, says when it serves: nothing is dialed before the port is known to be the child's.
	var said strings.Builder
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if said.WriteString(lines.Text() + "\n"); strings.Contains(lines.Text(), "ContainerManager") {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			s.mu.Lock()
			defer s.mu.Unlock()
			s.addr, s.stop = addr.String(), stop
			return nil
		}
	}
	stop()
	return fmt.Errorf("ZooKeeper, which .ci/zookeeper installs, ended after saying:\n%s", said.String())
}

// Kill ends the server as a crash would, if it is running.
func (s *Server) Kill() {
	s.mu.Lock()
	stop := s.stop
	s.addr, s.stop = "", nil
	s.mu.Unlock()
	if stop != nil {
		stop()
	}
}

// Address is empty while the server is not running.
func (s *Server) Address() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addr
}

// Shell feeds commands to zkCli, and returns what it prints.
func (s *Server) Shell(ctx context.Context, commands ...string) (string, error) {
	addr := s.Address()
	if addr == "" {
		return "", errors.New("ZooKeeper is not running")
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cmd := java(ctx, "-Dorg.slf4j.simpleLogger.defaultLogLevel=off", "org.apache.zookeeper.ZooKeeperMain", "-server", addr)
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\nquit\n")
	out, err := cmd.CombinedOutput()
	return string(out), err
}
