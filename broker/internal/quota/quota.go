// Package quota limits the bytes per second that clients produce and fetch, by user and
// client id. Quotas are shared keys of the cluster's metadata, and each broker counts for itself.
package quota

import (
	"encoding/json"
	"net/url"
	"strings"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/secure"
)

// part is an entity's user or its client id. The zero value leaves that out.
type part struct {
	given, isDefault bool
	name             string
}

func named(name string) part { return part{given: true, name: name} }

var byDefault = part{given: true, isDefault: true}

// entity is whom a quota is set for.
type entity struct{ user, client part }

// An entity's rates are one key. An escaped name has neither a colon nor <.
//
//	/config/quotas/alice:<default>
//	{"version":1,"quotas":{"producer_byte_rate":1048576}}
func (e entity) key() string {
	return metadata.QuotaPrefix + e.user.escaped() + ":" + e.client.escaped()
}

const defaultName = "<default>"

func (p part) escaped() string {
	if p.isDefault {
		return defaultName
	}
	return metadata.Escape(p.name)
}

func parsePart(escaped string) part {
	switch escaped {
	case "":
		return part{}
	case defaultName:
		return byDefault
	}
	name, _ := url.QueryUnescape(escaped) // a failure makes the key differ
	return named(name)
}

// rates holds bytes per second, by Kafka's names.
type rates map[string]float64

const storedVersion = 1

type storedRates struct {
	Version int   `json:"version"`
	Quotas  rates `json:"quotas"`
}

func (r rates) encode() []byte {
	if len(r) == 0 {
		return nil
	}
	data, _ := json.Marshal(storedRates{storedVersion, r}) // each is finite
	return data
}

// decodeRates gives none for a value that it cannot read, which can then be replaced.
func decodeRates(value []byte) rates {
	var stored storedRates
	r := rates{}
	if json.Unmarshal(value, &stored) == nil && stored.Version == storedVersion {
		for name, rate := range stored.Quotas {
			if checkRate(name, rate) == nil {
				r[name] = rate
			}
		}
	}
	return r
}

func storedIn(shared *metadata.Shared) map[entity]rates {
	all := map[entity]rates{}
	for key, value := range shared.All() {
		if rest, ok := strings.CutPrefix(key, metadata.QuotaPrefix); ok {
			user, client, _ := strings.Cut(rest, ":")
			if e, r := (entity{parsePart(user), parsePart(client)}), decodeRates(value); e.key() == key && len(r) > 0 {
				all[e] = r
			}
		}
	}
	return all
}

// index is the quotas of one metadata.Shared, arranged for look-ups. It never changes.
type index struct {
	of             *metadata.Shared
	produce, fetch limits
}

// limits holds the rates of one direction, with users in their canonical spelling.
type limits map[entity]float64

func newIndex(shared *metadata.Shared, naming secure.Naming) *index {
	x := &index{shared, limits{}, limits{}}
	for e, r := range storedIn(shared) {
		if e.user.name != "" {
			e.user.name = userOf(naming.Canonical(secure.User(e.user.name)))
		}
		x.produce.add(e, r[kafka.ProduceQuota])
		x.fetch.add(e, r[kafka.FetchQuota])
	}
	return x
}

func userOf(principal string) string { return strings.TrimPrefix(principal, secure.User("")) }

// add keeps the lower rate of two spellings of one subject.
func (l limits) add(e entity, rate float64) {
	if old, ok := l[e]; rate > 0 && (!ok || rate < old) {
		l[e] = rate
	}
}

// find follows Kafka's order: the user's own quotas, then the default user's, then those for
// any user, and among each the client id's own first. A rate of 0 means no limit.
func (l limits) find(user, clientID string) (e entity, rate float64) {
	for _, e.user = range [...]part{named(user), byDefault, {}} {
		for _, e.client = range [...]part{named(clientID), byDefault, {}} {
			if rate = l[e]; rate > 0 {
				return e, rate
			}
		}
	}
	return e, 0
}
