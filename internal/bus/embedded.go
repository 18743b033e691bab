package bus

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"github.com/nats-io/nats-server/v2/server"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/config/certfile"
	"github.com/metalbus/metalbus/internal/identity/account"
)

// ErrCannotListen means that the embedded server's address is taken or not allowed.
var ErrCannotListen = errors.New("nats.listen: cannot listen")

var errStoreInUse = errors.New("another process uses")

const (
	lockFile = "lock"
	// markerFile names the key that the store is encrypted with.
	markerFile = "operator"
)

// embedded is a server in this process, and the only user of its store.
type embedded struct {
	config  config.NATS
	purpose purpose
	logger  *zap.Logger
	lock    *flock.Flock
	keys    *account.Keys
	current atomic.Pointer[run]
}

// run is the server from one start to the next.
type run struct {
	*server.Server
	log *serverLog
}

// InProcessConn implements nats.InProcessConnProvider.
func (e *embedded) InProcessConn() (net.Conn, error) { return e.current.Load().InProcessConn() }

// purpose is what a store is opened for. One whose key is being rotated opens only for that.
type purpose int

const (
	toServe purpose = iota
	toCopy
	// toFill does not sync each message: the rotation syncs the files once they are whole.
	toFill
)

func startEmbedded(c config.NATS, logger *zap.Logger, why purpose) (*embedded, error) {
	if err := checkListener(c); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(c.StoreDir, 0o700); err != nil {
		return nil, fmt.Errorf("nats.storeDir: %w", err)
	}
	e := &embedded{config: c, purpose: why, logger: logger, lock: flock.New(filepath.Join(c.StoreDir, lockFile))}
	if locked, err := e.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("nats.storeDir: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("nats.storeDir: %w %s; to join it, name its address in nats.urls", errStoreInUse, c.StoreDir)
	}
	var err error
	if why == toServe && !missing(filepath.Join(c.StoreDir, rotatingDir)) {
		err = ErrRotating
	} else if disk, _ := e.disk(); disk.Free < disk.reserve()/2 {
		err = os.RemoveAll(filepath.Join(c.StoreDir, reserveFile))
	}
	if err == nil {
		e.keys, err = keysOfStore(c)
	}
	if err == nil {
		err = e.start()
	}
	if err != nil {
		e.stop()
		return nil, err
	}
	return e, nil
}

// keysOfStore makes the key of a new store. It refuses any other key for an
// old one, which would look empty under another key's accounts.
func keysOfStore(c config.NATS) (*account.Keys, error) {
	marker := filepath.Join(c.StoreDir, markerFile)
	owner, err := os.ReadFile(marker)
	fresh := errors.Is(err, fs.ErrNotExist)
	if err != nil && !fresh {
		return nil, fmt.Errorf("nats.storeDir: %w", err)
	}
	keys, err := account.KeysOf(c)
	if keys == nil && err == nil {
		return nil, errors.New("nats.keyFile: is required by the embedded server")
	}
	if fresh && errors.Is(err, fs.ErrNotExist) {
		keys, err = account.CreateKeys(c.KeyFile)
	}
	if err == nil && string(owner) != keys.OperatorID() && !missing(streamsDir(c.StoreDir, keys)) {
		fresh = true // the key is right, and the marker damaged
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) && !fresh, err == nil && !fresh && string(owner) != keys.OperatorID():
		return nil, fmt.Errorf("the store in %s is encrypted with a key that is not in %s; put that key back", c.StoreDir, account.KeyPlace(c))
	case err == nil && fresh:
		err = renameio.WriteFile(marker, []byte(keys.OperatorID()), 0o600)
	}
	return keys, err
}

func (e *embedded) start() error {
	c := e.config
	// The server would find this out only after it has recovered its store.
	probe, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrCannotListen, err)
	}
	probe.Close()
	if err := mendStore(c.StoreDir, e.keys); err != nil {
		return fmt.Errorf("nats.storeDir: %w", err)
	}
	text, err := e.keys.ServerConfig(account.ServerPlace{Listen: c.Listen, StoreDir: c.StoreDir, CertFile: c.TLSCertFile, KeyFile: c.TLSKeyFile})
	if err != nil {
		return err
	}
	opts := &server.Options{NoSigs: true}
	if err := opts.ProcessConfigString(text); err != nil {
		return fmt.Errorf("configure the embedded NATS server: %w", err)
	}
	if c.TLSCertFile != "" {
		pair, err := certfile.Open(c.TLSCertFile, c.TLSKeyFile)
		if err != nil {
			return fmt.Errorf("nats.tlsCertFile, nats.tlsKeyFile: %w", err)
		}
		opts.TLSConfig.Certificates, opts.TLSConfig.GetCertificate = nil, pair.Get
	}
	if e.purpose == toFill {
		opts.SyncAlways = false
	}
	if opts.Port == 0 {
		opts.Port = server.RANDOM_PORT
	}
	// The server's own limit is a share of what is free at its start, and at
	// that limit it refuses deletions too. Tend watches the disk instead.
	opts.JetStreamMaxStore = 1 << 60
	now := &run{log: &serverLog{logger: e.logger.Named("nats").Sugar(), fatal: make(chan error, 1)}}
	if now.Server, err = server.NewServer(opts); err != nil {
		return fmt.Errorf("start the embedded NATS server: %w", err)
	}
	now.SetLogger(now.log, false, false)
	e.current.Store(now)
	now.Start()
	for ready := false; !ready; {
		ready = now.ReadyForConnections(50 * time.Millisecond)
		select {
		case err := <-now.log.fatal:
			return fmt.Errorf("start the embedded NATS server: %w", err)
		default:
		}
	}
	e.config.Listen = now.Addr().String() // a restart keeps the port
	return nil
}

func (e *embedded) stop() {
	if now := e.current.Load(); now != nil {
		wasRunning := now.Running()
		now.Shutdown()
		now.WaitForShutdown()
		if wasRunning && !now.log.isStuck("") && now.log.corruption() == "" {
			_ = writeInventory(e.config.StoreDir, streamsDir(e.config.StoreDir, e.keys), inventory{Stopped: true}) // without it the next start checks as after a crash
		}
	}
	e.lock.Close()
}

// LocalURL is how a process on the same machine reaches a server that listens
// on an address.
func LocalURL(listen string) string {
	host, port, _ := net.SplitHostPort(listen) // validated with the configuration
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return "nats://" + net.JoinHostPort(host, port)
}
