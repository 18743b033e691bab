package tenantstreams

import (
	"encoding/binary"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// markBytes is how much of an outcome's key is its mark. With ten million
	// marks, one new request in 10^12 is taken for a repeat.
	markBytes = 8
	// marksOverhead is the most that a message of marks takes beside them.
	marksOverhead = 128
)

// MarksSubject is where the marks of purged outcomes are, in the stream of
// outcomes. Unlike those, they are not passed on to the tenant.
func MarksSubject(tenant string) string { return "metalbus.trimmed." + tenant }

// marks stand for the outcomes of one purge. A message of them holds newest, in
// Unix nanoseconds, and then the keys in order, each as 8 bytes.
type marks struct {
	seq uint64
	// newest is when the last of the outcomes was stored.
	newest time.Time
	keys   []uint64
}

func markOf(key string) uint64 {
	mark, _ := strconv.ParseUint(key[:min(len(key), 2*markBytes)], 16, 64) // a key is hex
	return mark
}

func (m marks) has(mark uint64) bool {
	_, found := slices.BinarySearch(m.keys, mark)
	return found
}

func (m marks) bytes() int64 { return int64(marksOverhead + markBytes*len(m.keys)) }

func (m marks) encode() []byte {
	data := binary.BigEndian.AppendUint64(nil, uint64(m.newest.UnixNano()))
	for _, key := range slices.Sorted(slices.Values(m.keys)) {
		data = binary.BigEndian.AppendUint64(data, key)
	}
	return data
}

func decodeMarks(msg *jetstream.RawStreamMsg) marks {
	words := make([]uint64, max(len(msg.Data)/markBytes, 1))
	_, _ = binary.Decode(msg.Data, binary.BigEndian, words) // a message that is too short has expired
	return marks{seq: msg.Sequence, newest: time.Unix(0, int64(words[0])), keys: words[1:]}
}
