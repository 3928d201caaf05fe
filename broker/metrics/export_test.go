package metrics

import "github.com/prometheus/client_golang/prometheus"

// Resolved is a collector's Config, with the defaults filled in.
func Resolved(c prometheus.Collector) Config { return c.(*collector).cfg }
