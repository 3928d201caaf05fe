package main

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
)

// An event is the value of the everyday rows: JSON of 200 to 700 bytes, which its stamp determines.
//
//	{"id":"STAMP","user":"KEY","note":"WORDS"}
const (
	eventMeanBytes             = 450
	eventMinBytes, eventSpread = 200, 501
	eventPartitions            = 8
	eventHeader                = "trace"

	idAt, idEnd   = len(`{"id":"`), idAt + 2*stampBytes
	keyAt, keyEnd = idEnd + len(`","user":"`), keyAt + 4
)

// eventWords is text that compresses about as well as an application's does.
var eventWords = sync.OnceValue(func() string {
	random := rand.New(rand.NewPCG(1, 2))
	common := strings.Fields("order shipped to the customer with payment status pending item warehouse returned address invoice of and for")
	var text strings.Builder
	for text.Len() < 1<<20 {
		if random.IntN(4) == 0 {
			fmt.Fprintf(&text, "%x ", random.Uint32())
		} else {
			text.WriteString(common[random.IntN(len(common))] + " ")
		}
	}
	return text.String()
})

func appendEvent(value []byte, stamp uint64) []byte {
	var bits [stampBytes]byte
	random, words, start := scramble(stamp), eventWords(), len(value)
	binary.BigEndian.PutUint64(bits[:], stamp)
	value = hex.AppendEncode(append(value, `{"id":"`...), bits[:])
	binary.BigEndian.PutUint64(bits[:], random)
	value = hex.AppendEncode(append(value, `","user":"`...), bits[:2])
	value = append(value, `","note":"`...)
	const end = `"}`
	from, length := int(random>>16)%(len(words)-1000), eventMinBytes+int(random%eventSpread)-(len(value)-start)-len(end)
	return append(append(value, words[from:from+length]...), end...)
}

// eventStamp gives 0 for a value that is no event.
func eventStamp(value []byte) uint64 {
	var bits [stampBytes]byte
	if len(value) < eventMinBytes {
		return 0
	}
	if _, err := hex.Decode(bits[:], eventID(value)); err != nil {
		return 0
	}
	return stampOf(bits[:])
}

func eventID(value []byte) []byte  { return value[idAt:idEnd] }
func eventKey(value []byte) []byte { return value[keyAt:keyEnd] }
