package bus

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

// The files of an embedded store that are not the server's.
const (
	inventoryFile = "blocks.json"
	damagedDir    = "damaged"
	// unreportedFile outlasts a crash, and a command that has opened the store.
	unreportedFile = damagedDir + "/unreported"
)

// inventory lists the store's blocks as they were when the server last started
// or stopped.
type inventory struct {
	Stopped bool `json:"stopped"`
	// Blocks has each one's size, by its path from the folder of the streams.
	Blocks map[string]int64 `json:"blocks"`
	// Gaps are the blocks after which messages were already known to be missing.
	Gaps []string `json:"gaps,omitempty"`
	// Sum keeps damage to this list from passing for damage to the blocks.
	Sum uint32 `json:"sum"`
}

// readInventory gives an empty one if it is missing or damaged, which is no loss.
func readInventory(store string) (list inventory) {
	text, err := os.ReadFile(filepath.Join(store, inventoryFile))
	if err != nil || json.Unmarshal(text, &list) != nil || list.Sum != list.checksum() {
		return inventory{}
	}
	return list
}

func (list inventory) checksum() uint32 {
	return crc32.ChecksumIEEE(fmt.Append(nil, list.Stopped, list.Blocks, list.Gaps))
}

// writeInventory fills in the blocks.
func writeInventory(store, streams string, list inventory) error {
	path := filepath.Join(store, inventoryFile)
	list.Blocks = map[string]int64{}
	blocks, err := fs.Glob(os.DirFS(streams), "[^.]*/msgs/*.blk")
	if err != nil {
		return err
	}
	for _, name := range blocks {
		if info, err := os.Stat(filepath.Join(streams, name)); err == nil {
			list.Blocks[name] = info.Size()
		}
	}
	list.Sum = list.checksum()
	text, err := json.Marshal(list)
	if err != nil || renameio.WriteFile(path, text, 0o600) != nil {
		return os.RemoveAll(path) // on a full disk, none is better than an old one
	}
	return nil
}

// evidence keeps the damaged files that one start has found.
type evidence struct{ store, dir string }

func newEvidence(store string) evidence {
	return evidence{store: store, dir: filepath.Join(store, damagedDir, time.Now().UTC().Format("20060102T150405.000Z"))}
}

func (e evidence) has(stream string) bool { return !missing(filepath.Join(e.dir, stream)) }

// copy keeps a file from an offset on, which the copy's name then tells.
func (e evidence) copy(stream, path string, from int) error {
	name := filepath.Base(path)
	if from > 0 {
		name = fmt.Sprintf("%s.from-%d", name, from)
	}
	data, err := os.ReadFile(path)
	if made := os.MkdirAll(filepath.Join(e.dir, stream), 0o700); made != nil || errors.Is(err, fs.ErrNotExist) {
		return made
	}
	if err == nil {
		err = renameio.WriteFile(filepath.Join(e.dir, stream, name), data[from:], 0o600)
	}
	if err != nil {
		return fmt.Errorf("keep a copy of the damaged file %s: %w", path, err)
	}
	return nil
}

func (e evidence) note(problem string) error {
	if err := os.MkdirAll(filepath.Join(e.store, damagedDir), 0o700); err != nil {
		return err
	}
	known, err := unreported(e.store)
	if err != nil || slices.Contains(known, problem) {
		return err
	}
	return renameio.WriteFile(filepath.Join(e.store, unreportedFile), []byte(strings.Join(append(known, problem), "\n")), 0o600)
}

func unreported(store string) ([]string, error) {
	text, err := os.ReadFile(filepath.Join(store, unreportedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return strings.Split(string(text), "\n"), err
}

// Damage lists what was found wrong with the embedded store's files, until
// ForgetDamage is called. Copies of them are in the folder kept.
func (b *Bus) Damage() (problems []string, kept string, err error) {
	if b.embedded == nil {
		return nil, "", nil
	}
	problems, err = unreported(b.embedded.config.StoreDir)
	return problems, filepath.Join(b.embedded.config.StoreDir, damagedDir), err
}

// ForgetDamage is called once the damage is on record elsewhere.
func (b *Bus) ForgetDamage() error {
	if b.embedded == nil {
		return nil
	}
	return os.RemoveAll(filepath.Join(b.embedded.config.StoreDir, unreportedFile))
}

// HasBlocksOf reports whether the embedded store has messages that a stream of
// that name would take over, if it were created.
func (b *Bus) HasBlocksOf(stream string) bool {
	if b.embedded == nil {
		return false
	}
	dir := filepath.Join(streamsDir(b.embedded.config.StoreDir, b.Keys), stream, "msgs")
	return slices.ContainsFunc(blockIndexes(dir), func(index int) bool {
		info, err := os.Stat(filepath.Join(dir, fmt.Sprint(index, ".blk")))
		return err == nil && info.Size() > 0
	})
}
