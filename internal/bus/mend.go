package bus

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server"
)

// mendStore finishes what a killed server was in the middle of. The server
// writes some files in pairs, and leaves a stream offline if it finds only the
// first of a pair. Nothing removed here was ever acknowledged.
func mendStore(dir string) error {
	const stream = server.JetStreamStoreDir + "/*/streams/*/"
	for pattern, mend := range map[string]func(path string) error{
		stream + server.JetStreamMetaFile: mendChecksum,
		stream + "msgs/*.blk":             dropBlockWithoutKey,
		stream + "obs/*":                  dropUnfinishedConsumer,
	} {
		matches, err := fs.Glob(os.DirFS(dir), pattern)
		for _, match := range matches {
			err = errors.Join(err, mend(filepath.Join(dir, match)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mendChecksum hides no damage: the description is replaced atomically, and
// its encryption authenticates it.
func mendChecksum(description string) error {
	data, err := os.ReadFile(description)
	if err != nil {
		return err
	}
	dir := filepath.Dir(description)
	key := sha256.Sum256([]byte(filepath.Base(dir)))
	hash, err := highwayhash.New64(key[:])
	if err != nil {
		return err
	}
	hash.Write(data)
	path, want := filepath.Join(dir, server.JetStreamMetaFileSum), hex.EncodeToString(hash.Sum(nil))
	if stored, err := os.ReadFile(path); err == nil && string(stored) == want {
		return nil
	}
	return renameio.WriteFile(path, []byte(want), 0o600)
}

func dropBlockWithoutKey(block string) error {
	info, err := os.Stat(block)
	if err != nil || info.Size() > 0 || !missing(strings.TrimSuffix(block, ".blk")+".key") {
		return err
	}
	return os.Remove(block)
}

func dropUnfinishedConsumer(dir string) error {
	if !missing(filepath.Join(dir, server.JetStreamMetaFileSum)) {
		return nil
	}
	return os.RemoveAll(dir)
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}
