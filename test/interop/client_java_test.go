package interop

import (
	"strings"
	"testing"
)

func writeWithJava(t *testing.T, s *server, w writing) {
	startJavaProducer(t, s, w, "compression.type="+w.codec).finish(t)
}

func startJavaProducer(t *testing.T, s *server, w writing, settings ...string) *program {
	t.Helper()
	return startJava(t, w.input(), "Produce", append([]string{w.topic, "bootstrap.servers=" + s.addr}, settings...)...).endInput()
}

func readWithJava(t *testing.T, s *server, r reading) []record {
	var settings []string
	if r.oneBatch {
		settings = append(settings, "max.partition.fetch.bytes=1")
	}
	p := startJavaConsumer(t, s, r.group, r.topics, settings...)
	p.await(t, "all the records", func() bool { return len(parseRecords(t, p.stdout.lines())) >= r.count })
	p.finish(t)
	return parseRecords(t, p.stdout.lines())
}

func startJavaConsumer(t *testing.T, s *server, group string, topics []string, settings ...string) *program {
	t.Helper()
	return startJava(t, "", "Consume", append([]string{strings.Join(topics, ","),
		"bootstrap.servers=" + s.addr, "group.id=" + group, "auto.offset.reset=earliest"}, settings...)...)
}
