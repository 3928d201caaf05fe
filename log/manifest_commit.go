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
	sub.head = encode(&stored)
	r, err := l.store.submit(l, sub, func() {})
	if err != nil {
		return err
	}
	if err := l.store.await(r); err != nil {
		return outcomeUnknown(err)
	}
	m.syncedSize = stored.syncedSize
	l.install(m)
	l.callSyncedHook()
	return nil
}

// install makes a committed manifest current.
func (l *Log) install(m manifest) {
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
	l.m, l.durable = m, m.end()
}
