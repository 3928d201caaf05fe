// Package wire carries Kafka's requests between a client and a broker: by a
// function call within a process, and as frames over TCP.
package wire

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

// newestSpoken is the highest version at which req, as our clients fill it in, may be sent.
func newestSpoken(req kmsg.Request) int16 {
	kind := KindOf(req.Key())
	if !kind.Known() {
		return req.MaxVersion()
	}
	if v2 := kind.transactionsV2; v2 != 0 && req.GetVersion() == v2 {
		return v2 // UseTransactionsV2 asked for it
	}
	if add, ok := req.(*kmsg.AddPartitionsToTxnRequest); ok && len(add.Transactions) > 0 {
		return 5 // the form that brokers send each other
	}
	return max(kind.spoken, oldestSpoken(req))
}

// oldestSpoken is the lowest version that can carry req.
func oldestSpoken(req kmsg.Request) int16 {
	if commit, ok := req.(*kmsg.OffsetCommitRequest); ok && len(commit.Topics) > 0 && commit.Topics[0].Topic == "" {
		return kafka.FirstOffsetCommitByID
	}
	return 0
}

// UseTransactionsV2 chooses the protocol of a Produce, EndTxn or TxnOffsetCommit. The default is the older.
func UseTransactionsV2(req kmsg.Request, use bool) {
	version := KindOf(req.Key()).transactionsV2
	if !use {
		version = 0
	}
	req.SetVersion(version)
}

// versioned is the far end of a link.
type versioned interface {
	Versions(key int16) (lowest, highest int16, ok bool)
}

// negotiate gives req the highest version that both ends know.
func negotiate(req kmsg.Request, broker versioned) error {
	lowest, highest, ok := broker.Versions(req.Key())
	if !ok {
		return fmt.Errorf("%w: the broker does not serve %s", rillog.ErrUnsupportedVersion, kmsg.NameForKey(req.Key()))
	}
	version := min(highest, newestSpoken(req))
	if version < lowest {
		return fmt.Errorf("%w: the broker needs %s version %d, and this client stops at %d",
			rillog.ErrUnsupportedVersion, kmsg.NameForKey(req.Key()), lowest, version)
	}
	if oldest := oldestSpoken(req); version < oldest {
		return fmt.Errorf("%w: this %s needs version %d, and the broker stops at %d",
			rillog.ErrUnsupportedVersion, kmsg.NameForKey(req.Key()), oldest, version)
	}
	req.SetVersion(version)
	return nil
}

// advertised is what a broker answered to ApiVersions.
type advertised map[int16]kmsg.ApiVersionsResponseApiKey

func advertisedIn(resp kmsg.Response) (advertised, error) {
	versions, ok := resp.(*kmsg.ApiVersionsResponse)
	if !ok {
		return nil, fmt.Errorf("%w: %T answers ApiVersions", errMalformed, resp)
	}
	if err := errcode.Decode(versions.ErrorCode, nil); err != nil {
		return nil, err
	}
	keys := make(advertised, len(versions.ApiKeys))
	for _, k := range versions.ApiKeys {
		keys[k.ApiKey] = k
	}
	return keys, nil
}

func (a advertised) Versions(key int16) (lowest, highest int16, ok bool) {
	k, ok := a[key]
	return k.MinVersion, k.MaxVersion, ok
}
