package daemon

import (
	"cmp"
	"context"
	"io"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/lease"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/daemon/metrics"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/internal/store/audit"
	"github.com/metalbus/metalbus/internal/store/doctor"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/internal/store/secretstore"
	"github.com/metalbus/metalbus/internal/store/storemark"
	"github.com/metalbus/metalbus/internal/version"
	"github.com/metalbus/metalbus/pkg/api"
)

// Options configure a Daemon.
type Options struct {
	Config *config.Config
	// Logger may be nil.
	Logger *zap.Logger
	Hooks
}

// Hooks let a test watch a process and crash it.
type Hooks struct {
	// Around is eventlog.Options.Around.
	Around func(subject string, write func() error) error
	// LeaseIdentity is lease.Options.Identity. A process that holds the
	// embedded store's lock has one anyway.
	LeaseIdentity string
	// Adapt may change what a service is given, each time that it starts.
	Adapt func(name string, env *service.Env)
}

// Daemon is what the services of one process share.
type Daemon struct {
	Bus   *bus.Bus
	Log   *eventlog.Log
	Audit *audit.Trail
	// HTTPAddress is where probes and metrics are served, if they are.
	HTTPAddress string
	// APIURL is where ServeAPI serves, if it does.
	APIURL string

	opts        Options
	opened      time.Time
	open        atomic.Bool // Bus and Log are set
	metrics     *metrics.Metrics
	secretStore *secretstore.Store
	leases      *lease.Leases
	life        context.Context
	stopView    context.CancelFunc
	// started has a channel for each service, closed when it first runs here.
	started map[string]chan struct{}
	upkeep  sync.WaitGroup
	mark    *storemark.Mark
	// examining guards examiner and lastFindings.
	examining    singleflight.Group
	examiner     doctor.Examiner
	lastFindings []records.Finding
	// examinedServer is the id of the NATS server on which the store was last found whole.
	examinedServer atomic.Pointer[string]
	// healthy ends, with the cause, when the process can no longer do its work.
	healthy context.Context
	fail    context.CancelCauseFunc
	// awaitsAPI is true while the HTTP API's listener is still to be opened.
	awaitsAPI atomic.Bool
	// managersRun has, by name, each manager that networking has run. One can be
	// withdrawn before the process ends, as `helm uninstall` may do.
	managersRun map[string]fabric.Manager
}

// NewLogger returns a logger that writes one JSON object a line. It drops a
// message's repeats past a bound, as when an outage fails every tenant's queue.
func NewLogger(w io.Writer, level zapcore.Level) *zap.Logger {
	const repeatsAMinute = 30
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime, encoding.EncodeDuration = zapcore.RFC3339NanoTimeEncoder, zapcore.StringDurationEncoder
	core := zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(zapcore.AddSync(w)), level)
	return zap.New(zapcore.NewSamplerWithOptions(core, time.Minute, repeatsAMinute, 0))
}

// Serve runs the named services until ctx ends or one of them fails.
func Serve(ctx context.Context, opts Options, names []string) error {
	// A mistake in the configuration should not have to wait for NATS.
	if err := checkStart(opts.Config, names); err != nil {
		return err
	}
	d, err := start(ctx, opts, slices.Contains(names, service.API))
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	defer d.Close()
	// A start reads the whole log, and an idle process would keep those buffers for minutes.
	// The embedded NATS caches them for 10 s and then pools them, and a pool outlasts one collection.
	defer time.AfterFunc(25*time.Second, func() { runtime.GC(); debug.FreeOSMemory() }).Stop()
	if slices.Contains(names, service.API) {
		if err := d.ServeAPI(); err != nil {
			return err
		}
		d.awaitsAPI.Store(false)
	}
	d.opts.Logger.Info("serving", zap.Strings("services", names), zap.String("version", version.String()),
		zap.String("nats", d.Bus.Conn.ConnectedAddr()), zap.String("http", d.HTTPAddress), zap.String("api", d.APIURL))
	return d.Run(ctx, names)
}

// Open connects and loads the view, and starts no service. ctx bounds only that.
func Open(ctx context.Context, opts Options) (*Daemon, error) { return start(ctx, opts, false) }

func start(ctx context.Context, opts Options, withAPI bool) (*Daemon, error) {
	if opts.Logger == nil {
		opts.Logger = zap.NewNop()
	}
	if opts.LeaseIdentity == "" && opts.Config.NATS.Embedded() {
		opts.LeaseIdentity = "embedded"
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	d := &Daemon{opts: opts, opened: time.Now(), metrics: metrics.New(version.String()), life: life, stopView: stop, started: map[string]chan struct{}{}}
	for name := range services {
		d.started[name] = make(chan struct{})
	}
	d.managersRun = map[string]fabric.Manager{}
	d.awaitsAPI.Store(withAPI)
	d.healthy, d.fail = context.WithCancelCause(context.Background())
	d.mark = storemark.Open(opts.Config.NATS.Mark(), opts.Config.NATS.InstalledFile)
	detach := context.AfterFunc(ctx, stop)
	err := d.listen(life)
	if err == nil {
		d.Bus, err = bus.Open(ctx, opts.Config.NATS, opts.Logger)
	}
	if err == nil {
		look := &examination{Daemon: d, options: eventlog.Options{
			Replicas: opts.Config.NATS.Replicas, MaxBytes: opts.Config.NATS.MaxBytes, Logger: opts.Logger, Around: d.write,
			Stuck: func(stream string) bool { return d.Bus.Stuck(stream) || d.serverUnexamined() },
		}}
		if opts.Config.NATS.Embedded() {
			d.upkeep.Go(func() { d.tendServer(life) })
		}
		err = bus.Patiently(ctx, opts.Logger, "JetStream", func() error { return cmp.Or(context.Cause(d.healthy), d.openStores(life, look)) })
	}
	if !detach() {
		err = ctx.Err()
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	d.open.Store(true)
	d.upkeep.Go(func() { reconcile.Periodic{Name: "forgetting", Logger: opts.Logger, Work: d.forget}.Run(life) })
	d.upkeep.Go(func() {
		reconcile.Periodic{Name: "writing nats.markFile", Logger: opts.Logger, Work: d.keepMark}.Run(life)
	})
	d.upkeep.Go(func() { d.watchStore(life) })
	return d, nil
}

// Close ends the view, the connection and the embedded server. Call it once Run has returned.
func (d *Daemon) Close() {
	if d.Audit != nil {
		last, cancel := context.WithTimeout(d.life, 2*time.Second)
		defer cancel()
		d.Audit.Close(last)
	}
	d.stopView()
	d.upkeep.Wait()
	if d.Bus != nil {
		d.Bus.Close()
	}
	d.mark.Close()
}

// openStores goes on from where an earlier try stopped.
func (d *Daemon) openStores(ctx context.Context, look *examination) (err error) {
	c, js := d.opts.Config.NATS, d.Bus.JS
	if d.Log == nil {
		if err := d.Bus.CheckNotRotating(ctx); err != nil {
			return err
		}
		if err := look.run(ctx); err != nil {
			return err
		}
		d.Log = look.log
		d.mark.Follow(ctx, d.Log)
	}
	if d.secretStore, err = secretstore.Open(ctx, js, d.Log, c.Replicas); err != nil {
		return err
	}
	d.Audit, err = audit.Open(ctx, audit.Options{
		Log: d.Log, JS: js, Logger: d.opts.Logger, Replicas: c.Replicas, TenantBytes: d.opts.Config.Accounting.DefaultAuditBytes,
	})
	if err != nil {
		return err
	}
	if keys := d.Bus.Keys; keys != nil {
		if err := (token.Store{Log: d.Log, Audit: d.Audit}).FollowKey(ctx, keys.ShortID()); err != nil {
			return err
		}
	}
	d.leases, err = lease.Open(ctx, js, lease.Options{
		TTL: c.Lease(), Replicas: c.Replicas, Identity: d.opts.LeaseIdentity, Logger: d.opts.Logger, Stuck: d.Bus.Stuck,
	})
	if err != nil {
		return err
	}
	// The server does not sync its accounts to disk, so a power cut can lose one,
	// or a revocation. Only a server that has just started has none newer than the view.
	open := d.Bus.OpenLostAccounts
	if c.Embedded() && !records.InDoubt(d.Log) {
		open = d.Bus.OpenAccounts
	}
	var checks errgroup.Group
	checks.SetLimit(16)
	members, stored := member.Directory{Log: d.Log}, map[string][]*api.Member{}
	for _, m := range eventlog.List[*api.Member](d.Log) {
		stored[m.Metadata.Tenant] = append(stored[m.Metadata.Tenant], m)
	}
	for _, tenant := range append(eventlog.List[*api.Tenant](d.Log), member.Fleet()) {
		if !resource.Deleting(tenant) { // of the others, api knows whether they may still log in
			checks.Go(func() error { return open(ctx, members.Roster(tenant, stored[tenant.Metadata.Name])) })
		}
	}
	return checks.Wait()
}

// forget drops old tombstones from the view. The janitor can purge only what
// its view still has, so this leaves it an hour, and none of it is counted
// before the process started.
func (d *Daemon) forget(context.Context) (time.Duration, error) {
	const grace = time.Hour
	if time.Since(d.opened) > grace {
		d.Log.Forget(time.Now().Add(-time.Duration(d.opts.Config.Retention) - grace))
	}
	return time.Minute, nil
}
