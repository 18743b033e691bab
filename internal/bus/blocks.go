package bus

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"os"
	"strings"

	"github.com/minio/highwayhash"
	"golang.org/x/crypto/chacha20"
	"golang.org/x/crypto/chacha20poly1305"

	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
)

// This file reads the server's own formats, which filestore.go in its source
// defines. The server has no way to check a store without changing it.

// A record is its length, sequence, time and subject's length, and then the
// subject, the headers' length if it has any, the content and a checksum.
const (
	recordHead   = 4 + 8 + 8 + 2
	recordTail   = 8
	hasHeaders   = 1 << 31
	erased       = 1 << 63 // marks the sequence of a message that was overwritten
	tombstone    = 1 << 62 // marks one that follows its message, and does not replace it
	nonceSize    = chacha20poly1305.NonceSizeX
	headersField = 4
)

// unseal opens a nonce followed by what it encrypts.
func unseal(key, sealed []byte) ([]byte, error) {
	aead, err := chacha20poly1305.NewX(key)
	if err != nil || len(sealed) < nonceSize {
		return nil, errors.New("too short")
	}
	return aead.Open(nil, sealed[:nonceSize], sealed[nonceSize:], nil)
}

// openKeyFile gives the key of a stream's description or of one of its blocks.
func openKeyFile(k *account.Keys, path, of string) (key, nonce []byte, err error) {
	sealed, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	mac := hmac.New(sha256.New, []byte(k.StoreKey()))
	mac.Write([]byte(k.ServicesID() + of))
	if key, err = unseal(mac.Sum(nil), sealed); err != nil {
		return nil, nil, err
	}
	return key, sealed[:nonceSize], nil
}

func checksumFor(name string) hash.Hash {
	key := sha256.Sum256([]byte(name))
	sum, _ := highwayhash.New64(key[:]) // fails only for a key of another size
	return sum
}

// crypt encrypts or decrypts a whole block in place. The library has assembly only
// for the cipher with a tag, which is the same stream without its first 64 bytes.
func crypt(key, nonce, data []byte) error {
	const skipped = 64
	plain, err := chacha20.NewUnauthenticatedCipher(key, nonce)
	if err != nil {
		return err
	}
	head := min(skipped, len(data))
	plain.XORKeyStream(data[:head], data[:head])
	tagged, err := chacha20poly1305.NewX(key)
	if err == nil {
		copy(data[head:], tagged.Seal(nil, nonce, data[head:], nil))
	}
	return err
}

// span has the sequences of a block's first and last message, and the highest
// that it says is removed. Zero is none.
type span struct{ first, last, removed uint64 }

func (s *span) add(seq uint64) {
	if seq&tombstone != 0 {
		s.removed = max(s.removed, seq&^tombstone)
	} else if seq&erased == 0 {
		s.first, s.last = cmp.Or(s.first, seq), seq
	}
}

// salvage is what a block holds.
type salvage struct {
	// whole is the records that are undamaged.
	whole []byte
	span
	// torn is true if the only fault is an unfinished last record, which a
	// crash or a full disk also leaves.
	damaged, torn bool
}

// salvageBlock keeps the records behind a damaged one, which the server would drop.
func salvageBlock(stream string, index int, plain []byte) salvage {
	s := salvage{whole: plain[:0]}
	block := records{sum: checksumFor(fmt.Sprintf("%s-%d", stream, index)), anyHeaders: strings.HasPrefix(stream, tenantstreams.RequestStream(""))}
	for rest, lost := plain, false; len(rest) > 0; {
		size := recordSize(rest)
		if block.begins(rest) {
			s.add(binary.LittleEndian.Uint64(rest[4:]))
			s.whole, s.torn, lost, rest = append(s.whole, rest[:size]...), false, false, rest[size:]
			continue
		}
		if !lost {
			s.torn, s.damaged = !s.damaged && size > len(rest), true
		}
		// If the length is right, nothing in the content can pass for a record.
		if lost || size == 0 || size > len(rest) || size < len(rest) && !block.begins(rest[size:]) {
			size = 1
		}
		lost, rest = true, rest[size:]
	}
	return s
}

// withoutRemoved drops, in place, the messages that a later record of the same
// block removes. All the records must be whole.
func withoutRemoved(block []byte) []byte {
	removed := map[uint64]bool{}
	for rest := block; len(rest) > 0; rest = rest[recordSize(rest):] {
		if seq := binary.LittleEndian.Uint64(rest[4:]); seq&tombstone != 0 {
			removed[seq&^tombstone] = true
		}
	}
	kept := block[:0]
	for rest := block; len(rest) > 0; {
		size := recordSize(rest)
		if !removed[binary.LittleEndian.Uint64(rest[4:])] {
			kept = append(kept, rest[:size]...)
		}
		rest = rest[size:]
	}
	return kept
}

func recordSize(data []byte) int {
	if len(data) < recordHead {
		return recordHead
	}
	return int(binary.LittleEndian.Uint32(data) &^ hasHeaders)
}

// records tells one block's records from other bytes.
type records struct {
	sum hash.Hash
	// anyHeaders is true where tenants write, who can send any bytes as headers.
	anyHeaders bool
}

// begins reports whether data begins with a whole record.
func (r records) begins(data []byte) bool {
	size := recordSize(data)
	if size > len(data) {
		return false
	}
	subjectEnd := recordHead + int(binary.LittleEndian.Uint16(data[recordHead-2:]))
	content, end := subjectEnd, size-recordTail
	if binary.LittleEndian.Uint32(data)&hasHeaders != 0 {
		content += headersField
	}
	if content > end {
		return false
	}
	// The checksum leaves out the headers' length, so that must lead to their end.
	if content > subjectEnd {
		headersEnd := content + int(binary.LittleEndian.Uint32(data[subjectEnd:]))
		if headersEnd > end || !r.anyHeaders && !bytes.HasSuffix(data[content:headersEnd], []byte("\r\n\r\n")) {
			return false
		}
	}
	r.sum.Reset()
	r.sum.Write(data[4 : recordHead-2])
	r.sum.Write(data[recordHead:subjectEnd])
	r.sum.Write(data[content:end])
	return bytes.Equal(r.sum.Sum(nil), data[end:size])
}
