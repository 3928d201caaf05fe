package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// classpathVariable may list Kafka's jars. Without it, Maven fetches them.
const classpathVariable = "RILLOG_KAFKA_CLASSPATH"

//go:embed kafka.pom.xml
var kafkaPOM []byte

const kafkaSettings = `process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[2]s
log.dirs=%[3]s
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
# The kernel sizes the sockets' buffers, as it does Rillog's.
socket.send.buffer.bytes=-1
socket.receive.buffer.bytes=-1
# Next to nothing is compacted, so the cleaner's 128 MiB would only count against Kafka.
log.cleaner.dedupe.buffer.size=4194304
# A deleted topic's files go before the next run.
log.segment.delete.delay.ms=0
log.initial.task.delay.ms=0
`

// usualJVMFlags has the heap of Kafka's start script, and the collector meant for throughput.
const usualJVMFlags = "-Xms1g -Xmx1g -XX:+UseParallelGC"

// kafkaTuning lets a user try to do better for Kafka.
type kafkaTuning struct {
	jvmFlags string
	settings []string
}

func (k *kafkaTuning) addFlags(flags *flag.FlagSet) {
	flags.StringVar(&k.jvmFlags, "jvm", usualJVMFlags, "flags of Kafka's JVM, with spaces")
	flags.Func("kafka", "a further setting of Kafka's broker, `KEY=VALUE`; may be repeated", func(setting string) error {
		k.settings = append(k.settings, setting)
		return nil
	})
}

// kafka is an Apache Kafka that is ready to be launched.
type kafka struct {
	kafkaTuning
	java, classpath string
	// version names Kafka's and Java's, and the tuning.
	version string
	// formatted is an empty data directory to copy, since formatting takes a JVM of its own.
	formatted string
}

func (b *bench) findKafka(ctx context.Context) (*kafka, error) {
	k := &kafka{kafkaTuning: b.tuning, java: "java", classpath: os.Getenv(classpathVariable), formatted: filepath.Join(b.dir, "formatted")}
	if home := os.Getenv("JAVA_HOME"); home != "" {
		k.java = filepath.Join(home, "bin", "java")
	}
	javaVersion, err := outputOf(exec.CommandContext(ctx, k.java, "--version"))
	if err != nil {
		return nil, fmt.Errorf("the peer needs Java 17 or later, and -alone does without: %w", err)
	}
	if k.classpath == "" {
		if k.classpath, err = fetchKafka(ctx, b.dir); err != nil {
			return nil, fmt.Errorf("fetch Kafka with Maven, since %s is not set: %w", classpathVariable, err)
		}
	}
	jar := regexp.MustCompile(`kafka_2\.\d+-([\d.]+)\.jar`).FindStringSubmatch(k.classpath)
	if jar == nil {
		return nil, fmt.Errorf("%s does not name the jar of Kafka's broker", classpathVariable)
	}
	k.version = fmt.Sprintf("Apache Kafka %s on %s with %s", jar[1], regexp.MustCompile(`\S+ \S+`).FindString(javaVersion),
		strings.Join(append(strings.Fields(k.jvmFlags), k.settings...), " "))
	_, err = k.format(ctx, k.formatted, nodeConfig{Clients: [clusterSize]int{1}, Peers: [clusterSize]int{2}})
	return k, err
}

// format makes an empty data directory, and returns the path of its settings.
func (k *kafka) format(ctx context.Context, dir string, place nodeConfig) (string, error) {
	settings, err := k.writeSettings(dir, place)
	if err != nil {
		return "", err
	}
	_, err = outputOf(k.command(ctx, "kafka.tools.StorageTool", "format", "--config", settings, "--cluster-id", "cmlsbG9nLWJlbmNobWFyaw"))
	return settings, err
}

func fetchKafka(ctx context.Context, dir string) (string, error) {
	pom, list := filepath.Join(dir, "pom.xml"), filepath.Join(dir, "classpath")
	if err := os.WriteFile(pom, kafkaPOM, 0o600); err != nil {
		return "", err
	}
	if _, err := outputOf(exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--file", pom, "dependency:build-classpath", "-Dmdep.outputFile="+list)); err != nil {
		return "", err
	}
	classpath, err := os.ReadFile(list)
	return string(classpath), err
}

func outputOf(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, out)
	}
	return string(out), nil
}

// writeSettings puts the file beside dir, since Kafka refuses strangers within.
func (k *kafka) writeSettings(dir string, place nodeConfig) (string, error) {
	text := fmt.Sprintf(kafkaSettings, loopback(place.Clients[0]), loopback(place.Peers[0]), dir) + strings.Join(k.settings, "\n")
	return dir + ".properties", os.WriteFile(dir+".properties", []byte(text), 0o600)
}

func (k *kafka) command(ctx context.Context, class string, args ...string) *exec.Cmd {
	flags := append(strings.Fields(k.jvmFlags), "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
	cmd := exec.CommandContext(ctx, k.java, slices.Concat(flags, []string{"-cp", k.classpath, class}, args)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (k *kafka) launch(ctx context.Context, s spec, place nodeConfig) (*tcpBroker, error) {
	settings, err := k.writeSettings(s.Dir, place)
	if err = errors.Join(err, os.CopyFS(s.Dir, os.DirFS(k.formatted))); err != nil {
		return nil, err
	}
	var said bytes.Buffer
	c := &child{cmd: k.command(ctx, "kafka.Kafka", settings)}
	c.cmd.Stdout, c.cmd.Stderr = &said, &said
	launched := time.Now()
	if err := c.cmd.Start(); err != nil {
		return nil, err
	}
	stop := func() error {
		if err := c.kill(); err != nil {
			return fmt.Errorf("%w\n%s", err, &said)
		}
		return nil
	}
	return &tcpBroker{addr: loopback(place.Clients[0]), dir: s.Dir, pid: c.cmd.Process.Pid, launched: launched, stop: stop}, nil
}
