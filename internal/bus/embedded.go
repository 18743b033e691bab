package bus

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"github.com/nats-io/nats-server/v2/server"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config"
)

// ErrCannotListen means that the embedded server's address is taken or not allowed.
var ErrCannotListen = errors.New("nats.listen: cannot listen")

var errStoreInUse = errors.New("another process uses")

// embedded is a server in this process, and the only user of its store.
type embedded struct {
	server *server.Server
	lock   *flock.Flock
	keys   *Keys
}

func startEmbedded(c config.NATS, logger *zap.Logger) (*embedded, error) {
	if err := checkListener(c); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(c.StoreDir, 0o700); err != nil {
		return nil, fmt.Errorf("nats.storeDir: %w", err)
	}
	e := &embedded{lock: flock.New(filepath.Join(c.StoreDir, "lock"))}
	if locked, err := e.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("nats.storeDir: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("nats.storeDir: %w %s; to join it, name its address in nats.urls", errStoreInUse, c.StoreDir)
	}
	var err error
	if e.keys, err = keysOfStore(c); err == nil {
		err = e.start(c, logger)
	}
	if err != nil {
		e.stop()
		return nil, err
	}
	return e, nil
}

// keysOfStore makes the key of a new store. It refuses any other key for an
// old one, which would look empty under another key's accounts.
func keysOfStore(c config.NATS) (*Keys, error) {
	marker := filepath.Join(c.StoreDir, "operator")
	owner, err := os.ReadFile(marker)
	fresh := errors.Is(err, fs.ErrNotExist)
	if err != nil && !fresh {
		return nil, fmt.Errorf("nats.storeDir: %w", err)
	}
	keys, err := KeysOf(c)
	if keys == nil && err == nil {
		return nil, errors.New("nats.keyFile: is required by the embedded server")
	}
	if fresh && errors.Is(err, fs.ErrNotExist) {
		keys, err = CreateKeys(c.KeyFile)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) && !fresh, err == nil && !fresh && string(owner) != keys.operator().id:
		return nil, fmt.Errorf("the store in %s is encrypted with a key that is not in %s; put that key back", c.StoreDir, keyPlace(c))
	case err == nil && fresh:
		err = renameio.WriteFile(marker, []byte(keys.operator().id), 0o600)
	}
	return keys, err
}

func (e *embedded) start(c config.NATS, logger *zap.Logger) error {
	// The server would find this out only after it has recovered its store.
	probe, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrCannotListen, err)
	}
	probe.Close()
	if err := mendStore(c.StoreDir); err != nil {
		return fmt.Errorf("nats.storeDir: %w", err)
	}
	text, err := e.keys.ServerConfig(ServerPlace{Listen: c.Listen, StoreDir: c.StoreDir, CertFile: c.TLSCertFile, KeyFile: c.TLSKeyFile})
	if err != nil {
		return err
	}
	opts := &server.Options{NoSigs: true}
	if err := opts.ProcessConfigString(text); err != nil {
		return fmt.Errorf("configure the embedded NATS server: %w", err)
	}
	if opts.Port == 0 {
		opts.Port = server.RANDOM_PORT
	}
	if e.server, err = server.NewServer(opts); err != nil {
		return fmt.Errorf("start the embedded NATS server: %w", err)
	}
	log := serverLog{logger: logger.Named("nats").Sugar(), fatal: make(chan error, 1)}
	e.server.SetLogger(log, false, false)
	e.server.Start()
	for !e.server.ReadyForConnections(50 * time.Millisecond) {
		select {
		case err := <-log.fatal:
			return fmt.Errorf("start the embedded NATS server: %w", err)
		default:
		}
	}
	return nil
}

func (e *embedded) stop() {
	if e.server != nil {
		e.server.Shutdown()
		e.server.WaitForShutdown()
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

// serverLog passes on the server's errors. Its notices and warnings are about
// its own tuning, and a quiet system logs nothing.
type serverLog struct {
	logger *zap.SugaredLogger
	fatal  chan error
}

func (serverLog) Noticef(string, ...any) {}
func (serverLog) Warnf(string, ...any)   {}
func (serverLog) Debugf(string, ...any)  {}
func (serverLog) Tracef(string, ...any)  {}

// Errorf leaves out what one client did wrong, such as coming with revoked
// credentials. Anyone could fill the log with that, and with text of their choice.
func (l serverLog) Errorf(format string, args ...any) {
	if !strings.Contains(fmt.Sprintf(format, args...), " - cid:") {
		l.logger.Errorf(format, args...)
	}
}

func (l serverLog) Fatalf(format string, args ...any) {
	l.logger.Errorf(format, args...)
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}
