package topicconfig

// Fallbacks picks the defaults that hold back a removal which a topic's own
// settings ask for. A broker's defaults last only as long as its process, so these
// are stored with the topic, and apply under a controller that has no value for them.
// They only ever keep records that the built-in defaults would remove.
func Fallbacks(defaults, own map[string]string) map[string]string {
	plain, err := Parse(own)
	if err != nil {
		return nil
	}
	given, err := Parse(defaults, own)
	if err != nil {
		return nil
	}
	var fallbacks map[string]string
	keep := func(name, value string, holdsBack bool) {
		if !holdsBack {
			return
		}
		if fallbacks == nil {
			fallbacks = map[string]string{}
		}
		fallbacks[name] = value
	}
	// The empty policy and not compact, since that default may have been dropped to end compaction.
	keep("cleanup.policy", "", plain.Delete && !given.Delete && (plain.RetentionMs >= 0 || plain.RetentionBytes >= 0))
	for name, holdsBack := range map[string]bool{
		"delete.retention.ms":       given.DeleteRetentionMs > plain.DeleteRetentionMs,
		"min.cleanable.dirty.ratio": given.MinCleanableDirtyRatio > plain.MinCleanableDirtyRatio,
		"min.compaction.lag.ms":     given.MinCompactionLagMs > plain.MinCompactionLagMs,
	} {
		keep(name, defaults[name], plain.Compact && holdsBack)
	}
	return fallbacks
}
