package log

// usable finishes any file operation that an error interrupted.
func (l *Log) usable() error {
	if l.m.pendingOp >= opRemove {
		return errRemoved
	}
	if err := l.store.Err(); err != nil {
		return err
	}
	return l.finishFileOp()
}

// commitManifest makes m durable, along with all written before it, and then
// current. If m has a new generation, its last segment must be synced.
func (l *Log) commitManifest(m manifest, reserve int) error {
	return l.commitAs(m, reserve, encodeManifestEntry)
}

func (l *Log) commitAs(m manifest, reserve int, encode func(*manifest) []byte) error {
	r, err := l.submitManifest(&m, reserve, encode)
	if err != nil {
		return err
	}
	if err := l.store.await(r); err != nil {
		return outcomeUnknown(err)
	}
	l.install(m, true)
	l.callSyncedHook()
	return nil
}

// shareCommit makes m current ahead of its commit, which the writes that follow can then share. It is for a new
// leader epoch or a first segment: neither changes a file, and those writes are held out of theirs until m is durable.
func (l *Log) shareCommit(m manifest) error {
	r, err := l.submitManifest(&m, l.reserve(), encodeManifestEntry)
	if err != nil {
		return err
	}
	l.install(m, false)
	l.holdUntil(r)
	return nil
}

// submitManifest adds m to the next commit, which makes all that was written before it durable too.
func (l *Log) submitManifest(m *manifest, reserve int, encode func(*manifest) []byte) (*round, error) {
	m.revision = l.m.revision + 1
	stored := m.clone()
	stored.watermark, stored.syncedEnd = l.watermark.Load(), m.end()
	sub := submission{reserve: reserve}
	if active := stored.active(); active != nil {
		stored.syncedSize = active.size
		if m.generation == l.m.generation {
			l.mu.Lock()
			*active = l.stable
			l.mu.Unlock()
			if l.unsynced > 0 {
				sub.segment = l.activePath
			}
		}
	}
	sub.head, m.syncedSize = encode(&stored), stored.syncedSize
	return l.store.submit(l, sub, func() {})
}

// install makes a manifest current.
func (l *Log) install(m manifest, committed bool) {
	if m.pendingOp != opNone || len(m.segments) < len(l.m.segments) {
		defer l.drainReaders()()
	}
	l.unsynced = 0
	l.stopFlushTimer()
	l.mu.Lock()
	defer l.mu.Unlock()
	if m.generation != l.m.generation {
		l.tail, l.unflushed, l.stable, l.activePath = nil, indexEntries{}, segment{}, ""
		if active := m.active(); active != nil {
			l.stable, l.activePath = *active, l.path(active.base, logSuffix)
		}
	}
	if m.pendingOp != opNone {
		l.hints = nil
		l.rewrites++
	}
	if m.pendingOp == opTruncate {
		l.cuts++
	}
	if l.m = m; committed {
		l.durable = m.end()
	}
}
