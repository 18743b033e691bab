package bus

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/metalbus/metalbus/internal/control/lease"
)

// reserveFile takes up room that is given back when the disk is full, so that
// deletions can still be written.
const reserveFile = "reserve"

// Disk is the file system of the embedded store, in bytes.
type Disk struct{ Free, Total uint64 }

func (d Disk) reserve() uint64 { return min(32<<20, d.Total/16) }

// Disk is zero if the server is not embedded.
func (b *Bus) Disk() (Disk, error) {
	if b.embedded == nil {
		return Disk{}, nil
	}
	return b.embedded.disk()
}

func (e *embedded) disk() (Disk, error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(e.config.StoreDir, &stat); err != nil {
		return Disk{}, fmt.Errorf("nats.storeDir: %w", err)
	}
	return Disk{Free: stat.Bavail * uint64(stat.Bsize), Total: stat.Blocks * uint64(stat.Bsize)}, nil
}

// Stuck reports whether the embedded server has given up writing to a stream,
// or with "" to any. It does not answer such a write.
func (b *Bus) Stuck(stream string) bool {
	return b.embedded != nil && b.embedded.current.Load().log.isStuck(stream)
}

// Tend is called often, by one goroutine. It keeps the embedded store's reserve,
// and restarts a server that is stuck once there is room. full says that the
// reserve is in use. After an error the server is down.
func (b *Bus) Tend() (full bool, err error) {
	e := b.embedded
	disk, full, err := e.keepReserve()
	if err != nil {
		return false, err
	}
	now := e.current.Load()
	corruption := now.log.corruption()
	if needed := corruption != "" || b.Stuck("") || !now.JetStreamEnabled(); !needed || disk.Free < disk.reserve()/4 {
		return full, nil
	}
	e.logger.Warn("restarting the embedded NATS server, which has met a fault of its disk")
	stopping := time.Now()
	e.current.Store(&run{Server: now.Server, log: &serverLog{}}) // no lease is prolonged from here on
	now.Shutdown()
	now.WaitForShutdown()
	if corruption != "" {
		if err := newEvidence(e.config.StoreDir).note("NATS has reported: " + corruption); err != nil {
			return full, err
		}
	}
	time.Sleep(time.Until(stopping.Add(lease.StuckGrace)))
	return full, e.start()
}

func (e *embedded) keepReserve() (disk Disk, full bool, err error) {
	path := filepath.Join(e.config.StoreDir, reserveFile)
	if disk, err = e.disk(); err != nil || disk.Total == 0 {
		return disk, false, err
	}
	info, err := os.Stat(path)
	switch held := err == nil && uint64(info.Size()) >= disk.reserve(); {
	case disk.Free < disk.reserve()/2, !held && disk.Free < 2*disk.reserve():
		return disk, true, os.RemoveAll(path)
	case !held && makeReserve(path, int64(disk.reserve())) != nil:
		return disk, true, os.RemoveAll(path)
	}
	return disk, false, nil
}

func makeReserve(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if allocate(file, size) != nil {
		_, err = file.Write(make([]byte, size))
	}
	return errors.Join(err, file.Close())
}
