package controller

import (
	"bytes"
	"slices"

	"github.com/rillog/rillog/coordinator"
)

// keyspace is this broker's copy of the coordinator's keys. It tells the echo of
// the controller's own commits from the writes of others.
type keyspace struct {
	observed map[string]coordinator.Entry
	// own holds, oldest first, the commits that the coordinator has yet to echo.
	own map[string][]coordinator.Entry
}

// foreignWrite is a change that this broker did not make.
type foreignWrite struct {
	coordinator.Entry
	before []byte
}

func newKeyspace() keyspace {
	return keyspace{map[string]coordinator.Entry{}, map[string][]coordinator.Entry{}}
}

// get gives version 0 for a key that is absent.
func (k keyspace) get(key string) coordinator.Entry {
	if own := k.own[key]; len(own) > 0 {
		return own[len(own)-1]
	}
	e := k.observed[key]
	e.Key = key
	return e
}

func (k keyspace) committed(c coordinator.Change) coordinator.Entry {
	e := coordinator.Entry{Key: c.Key}
	if len(c.Value) > 0 {
		e.Value, e.Version = c.Value, c.Version+1
	}
	k.own[c.Key] = append(k.own[c.Key], e)
	return e
}

// observe returns the entries that are neither repeats nor this broker's own commits.
func (k keyspace) observe(entries []coordinator.Entry) []foreignWrite {
	var news []foreignWrite
	for _, e := range entries {
		same := func(other coordinator.Entry) bool {
			return other.Version == e.Version && bytes.Equal(other.Value, e.Value)
		}
		before, own := k.get(e.Key), k.own[e.Key]
		echo := slices.IndexFunc(own, same)
		// A key that was removed can come back as it was. Otherwise this is a repeat.
		if echo < 0 && same(k.observed[e.Key]) && (len(own) == 0 || own[0].Version != 0) {
			continue
		}
		if k.observed[e.Key] = e; e.Version == 0 {
			delete(k.observed, e.Key)
		}
		if echo >= 0 && echo < len(own)-1 {
			k.own[e.Key] = own[echo+1:]
		} else {
			delete(k.own, e.Key)
		}
		if echo < 0 {
			news = append(news, foreignWrite{e, before.Value})
		}
	}
	return news
}

// write is a change that holds only if nobody else has written the key.
// An empty value removes the key.
func (k keyspace) write(key string, value []byte) coordinator.Change {
	return coordinator.Change{Key: key, Value: value, Version: k.get(key).Version}
}

// remove leaves out the keys that are absent.
func (k keyspace) remove(keys ...string) []coordinator.Change {
	var changes []coordinator.Change
	for _, key := range keys {
		if change := k.write(key, nil); change.Version != 0 {
			changes = append(changes, change)
		}
	}
	return changes
}
