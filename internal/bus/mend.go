package bus

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
)

// mender checks a store before the server opens it. The server would cut or
// remove a damaged file without a word, and leaves a stream offline if it was
// killed between two files of a pair.
type mender struct {
	keys   *account.Keys
	before inventory
	kept   evidence
	gaps   []string
}

func streamsDir(store string, keys *account.Keys) string {
	return filepath.Join(store, server.JetStreamStoreDir, keys.ServicesID(), "streams")
}

// mendStore leaves all that can be read where the server finds it.
func mendStore(store string, keys *account.Keys) error {
	m, root := &mender{keys: keys, before: readInventory(store), kept: newEvidence(store)}, streamsDir(store, keys)
	if err := m.compare(root); err != nil {
		return err
	}
	streams, err := os.ReadDir(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, stream := range streams {
		// The server finishes a removal, or a purge of all messages, by itself.
		if dir := filepath.Join(root, stream.Name()); !strings.HasPrefix(stream.Name(), ".") && missing(filepath.Join(dir, "__new_msgs__")) {
			if err := m.mendStream(dir); err != nil {
				return fmt.Errorf("check the stream %s: %w", stream.Name(), err)
			}
		}
	}
	return writeInventory(store, root, inventory{Gaps: m.gaps})
}

// compare finds the blocks that have changed since a clean stop.
func (m *mender) compare(root string) error {
	for name, size := range m.before.Blocks {
		path := filepath.Join(root, name)
		if info, err := os.Stat(path); m.before.Stopped && (err != nil || info.Size() != size) {
			stream, _, _ := strings.Cut(name, "/")
			if err := m.report(stream, path, "is missing, or not as the server left it"); err != nil {
				return err
			}
		}
	}
	return nil
}

// report keeps a copy of the file. A bucket's loss raises no doubt: a lost lease only
// makes a service wait, and nothing acts on a console's output.
func (m *mender) report(stream, path, fault string) error {
	if err := m.kept.copy(stream, path, 0); err != nil || strings.HasPrefix(stream, "KV_") {
		return err
	}
	return m.kept.note(fmt.Sprintf("the file %s of the stream %s %s", filepath.Base(path), stream, fault))
}

func (m *mender) mendStream(dir string) error {
	stream, messages := filepath.Base(dir), filepath.Join(dir, "msgs")
	blocks := blockIndexes(messages)
	var later span
	for n, index := range slices.Backward(blocks) {
		path := filepath.Join(messages, strconv.Itoa(index)+".blk")
		var (
			block span
			err   error
		)
		if !missing(path) {
			block, err = m.mendBlock(stream, path, index, n == len(blocks)-1, later.first != 0)
		}
		if err == nil {
			err = m.checkGap(stream, path, block, later)
		}
		if err == nil && missing(path) {
			err = os.RemoveAll(keyOf(path))
		}
		if err != nil {
			return err
		}
		later = span{first: cmp.Or(block.first, later.first), removed: max(block.removed, later.removed)}
	}
	// From its index the server would take the sequence of a message that is gone.
	if !m.before.Stopped || m.kept.has(stream) {
		if err := os.RemoveAll(filepath.Join(messages, "index.db")); err != nil {
			return err
		}
	}
	return errors.Join(m.mendDescription(dir, later.first != 0), dropUnfinishedConsumers(dir))
}

// checkGap looks for what compare cannot after a crash: a block that is gone or
// cut short, with messages after it. The log and the secret store have gaps anyway,
// and are checked by their content.
func (m *mender) checkGap(stream, path string, block, later span) error {
	name, gone := filepath.Join(stream, "msgs", filepath.Base(path)), missing(path)
	short := block.last != 0 && block.last+1 < later.first
	// The server leaves the key of a block that was there when it started.
	_, inherited := m.before.Blocks[name]
	lost := gone && !inherited && later.first != 0
	switch {
	case strings.HasPrefix(stream, tenantstreams.RequestStream("")):
		// Requests go oldest first, each but a block's last with a note.
		lost = lost || (gone || short) && later.removed+2 < later.first
	case strings.HasPrefix(stream, tenantstreams.OutcomeStream("")):
		lost = lost || short
	}
	if !lost {
		return nil
	}
	m.gaps = append(m.gaps, name)
	if m.before.Blocks == nil || m.before.Stopped || slices.Contains(m.before.Gaps, name) {
		return nil
	}
	return m.report(stream, path, "is missing, or messages after it are")
}

// blockIndexes lists the blocks of which the file or the key is there.
func blockIndexes(dir string) (indexes []int) {
	files, _ := os.ReadDir(dir) // the server will say why it cannot be read
	for _, file := range files {
		name, kind, _ := strings.Cut(file.Name(), ".")
		if index, err := strconv.Atoi(name); err == nil && (kind == "blk" || kind == "key") {
			indexes = append(indexes, index)
		}
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

func keyOf(block string) string { return strings.TrimSuffix(block, ".blk") + ".key" }

// mendBlock is told whether the block is the last, and whether later ones hold messages.
func (m *mender) mendBlock(stream, path string, index int, last, followed bool) (span, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return span{}, err
	}
	key, nonce, err := openKeyFile(m.keys, keyOf(path), fmt.Sprintf("%s:%d", stream, index))
	switch {
	case errors.Is(err, fs.ErrPermission):
		return span{}, err
	case err != nil && len(data) == 0:
		return span{}, os.Remove(path)
	case err != nil:
		if err := errors.Join(m.kept.copy(stream, path, 0), m.report(stream, keyOf(path), "is damaged or missing")); err != nil {
			return span{}, err
		}
		return span{}, os.Remove(path)
	}
	if err := crypt(key, nonce, data); err != nil {
		return span{}, err
	}
	found := salvageBlock(stream, index, data)
	if !found.damaged && followed && !m.before.Stopped {
		return found.span, finishRemovals(path, key, nonce, found.whole)
	}
	if !found.damaged {
		return found.span, nil
	}
	if err := m.kept.copy(stream, keyOf(path), 0); err != nil {
		return span{}, err
	}
	// The mark tells whether an unfinished record was acknowledged. A full disk
	// leaves one too, and then has no room for a second copy of the block.
	if end := len(found.whole); found.torn && last {
		if err := m.kept.copy(stream, path, end); err != nil {
			return span{}, err
		}
		return found.span, os.Truncate(path, int64(end))
	}
	if err := errors.Join(m.report(stream, path, "is damaged"), crypt(key, nonce, found.whole)); err != nil {
		return span{}, err
	}
	return found.span, renameio.WriteFile(path, found.whole, 0o600)
}

// finishRemovals compacts a block before the server can. After a crash the server
// does that while it goes through the block's removals, and drops the record of
// those that it has not reached, so the next crash would bring their messages back.
func finishRemovals(path string, key, nonce, block []byte) error {
	kept := withoutRemoved(block)
	if len(kept) == len(block) {
		return nil
	}
	if err := crypt(key, nonce, kept); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, kept, 0o600); !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	return nil // a start on a full disk matters more
}

// mendDescription removes one that cannot be read. The stream is then created
// anew, and the server takes over its blocks.
func (m *mender) mendDescription(dir string, hasMessages bool) error {
	stream := filepath.Base(dir)
	path, keyFile, sumFile := filepath.Join(dir, server.JetStreamMetaFile), filepath.Join(dir, server.JetStreamMetaFileKey), filepath.Join(dir, server.JetStreamMetaFileSum)
	sealed, readErr := os.ReadFile(path)
	key, _, err := openKeyFile(m.keys, keyFile, stream)
	if err = errors.Join(readErr, err); errors.Is(err, fs.ErrPermission) {
		return err
	}
	if err == nil {
		_, err = unseal(key, sealed)
	}
	if err != nil {
		if err = errors.Join(m.kept.copy(stream, keyFile, 0), m.kept.copy(stream, path, 0)); err == nil && hasMessages {
			err = m.report(stream, path, "or its key is damaged or missing")
		}
		if err != nil {
			return err
		}
		return errors.Join(os.RemoveAll(path), os.RemoveAll(keyFile), os.RemoveAll(sumFile))
	}
	// A new checksum hides no damage, since the encryption authenticates the description.
	sum := checksumFor(stream)
	sum.Write(sealed)
	want := hex.EncodeToString(sum.Sum(nil))
	if stored, err := os.ReadFile(sumFile); err == nil && string(stored) == want {
		return nil
	}
	return renameio.WriteFile(sumFile, []byte(want), 0o600)
}

func dropUnfinishedConsumers(stream string) error {
	consumers, _ := os.ReadDir(filepath.Join(stream, "obs")) // it may have none
	for _, consumer := range consumers {
		if dir := filepath.Join(stream, "obs", consumer.Name()); missing(filepath.Join(dir, server.JetStreamMetaFileSum)) {
			if err := os.RemoveAll(dir); err != nil {
				return err
			}
		}
	}
	return nil
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}
