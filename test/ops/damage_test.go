package ops

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/bus"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/internal/store/backup"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/internal/store/tenantstreams"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/invariants"
	"github.com/metalbus/metalbus/test/site"
)

var (
	damageRounds = flag.Int("damage-rounds", 24, "damage the store this many times")
	damageSeed   = flag.Int("damage-seed", 1, "the seed of the first round")
)

// image is a dev's folder as one of its runs has left it.
type image struct {
	dir, ending string
	// messages has a digest of each one that must be kept, by stream and sequence.
	messages map[string][32]byte
	// waiting is the Secret that an acknowledged request, not yet taken, asks for.
	waiting string
	// actions is the length of the rack's journal.
	actions int
}

func TestEveryStartAfterDamageHasEverythingOrSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	images, revoked := liveAndLeaveImages(t)
	verdicts := map[string]int{}
	for seed := *damageSeed; seed < *damageSeed+*damageRounds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, dir := rand.New(rand.NewPCG(uint64(seed), 0)), t.TempDir()
			n := 1 + random.IntN(len(images)-1)
			require.NoError(t, os.CopyFS(dir, os.DirFS(images[n].dir)))
			how, file, damaged := damage(t, random, dir, images[:n])
			t.Logf("after %s: %s %s", images[n].ending, how, file)
			verdict := startDamaged(t, dir, images[n], revoked)
			verdicts[how+": "+verdict]++
			if verdict == records.ReasonDamaged && damaged != nil {
				assert.True(t, holdsCopy(t, filepath.Join(dir, "store"), damaged), "the damaged file is kept")
			}
		})
	}
	for _, verdict := range slices.Sorted(maps.Keys(verdicts)) {
		t.Logf("%5d %s", verdicts[verdict], verdict)
	}
}

// liveAndLeaveImages runs one installation five times. Whatever goes back finds
// an expiry that was removed, a token that works, or a host with its last owner.
func liveAndLeaveImages(t *testing.T) (images []image, revoked string) {
	dir, revoked := t.TempDir(), token.New()
	run := func(ending syscall.Signal, waiting string, live func(user, admin *site.User), flags ...string) {
		d := site.SpawnDev(t, dir, append(flags, "--hosts", "3", "--instant", "--no-packets")...)
		user := site.Login(t, d.Tenant)
		if live != nil {
			live(user, site.Login(t, d.Operator))
			awaitCensus(t, d.ConfigFile)
		} else {
			leaveRequest(t, user, waiting, filepath.Join(dir, "store.mark"))
		}
		d.End(ending)
		require.NoError(t, os.RemoveAll(filepath.Join(dir, "store", "reserve")))
		im := image{dir: t.TempDir(), ending: ending.String(), waiting: waiting}
		require.NoError(t, os.CopyFS(im.dir, os.DirFS(dir)))
		images = append(images, im)
	}

	run(syscall.SIGTERM, "", func(user, admin *site.User) {
		user.Up(site.Instance("db", withUserData, expiresAt(time.Now().Add(time.Hour))))
		user.Up(site.Instance("old"))
		_, err := token.Order{Grant: token.Grant{Tenant: dev.Tenant}, Add: token.Hash(revoked)}.Send(admin.Ctx(), admin.Client.Conn())
		require.NoError(t, err)
	})
	run(syscall.SIGKILL, "", func(user, admin *site.User) {
		protectInPlaceOfExpiry(t, user, "db")
		_, err := token.Order{Grant: token.Grant{Tenant: dev.Tenant}, Revoke: token.ID(revoked)}.Send(admin.Ctx(), admin.Client.Conn())
		require.NoError(t, err)
		pad(user, blockOfPadding)
	})
	run(syscall.SIGTERM, "", func(user, admin *site.User) {
		user.Down(site.Instance("old"))
		admin.Reach(admin.Apply(site.Named("other", &api.Tenant{})))
		admin.For("other").Up(site.Instance("theirs", withUserData))
	})
	run(syscall.SIGKILL, "first", nil, "--without", "api")
	run(syscall.SIGTERM, "second", nil, "--without", "api")
	for n := 1; n < len(images); n++ { // the first is only ever the older copy
		describe(t, &images[n])
	}
	return images, revoked
}

func expiresAt(at time.Time) func(*api.InstanceSpec) {
	return func(spec *api.InstanceSpec) { spec.ExpiresAt = &at }
}

// blockOfPadding is enough revisions to fill one of the log's files.
const blockOfPadding = 72

// pad writes that many large revisions of a Secret.
func pad(user *site.User, revisions int) {
	for n := range revisions {
		secret := site.Named("pad", &api.Secret{Spec: api.SecretSpec{Data: map[string]string{"k": "v"}}})
		secret.Metadata.Annotations = map[string]string{"pad": fmt.Sprint(n, strings.Repeat("x", 60_000))}
		if outcome := user.Apply(secret); n == revisions-1 {
			user.Reach(outcome)
		}
	}
}

// awaitCensus waits until a census covers every event.
func awaitCensus(t *testing.T, configFile string) {
	c, err := config.Load(configFile)
	require.NoError(t, err)
	b, err := bus.Join(t.Context(), c.NATS)
	require.NoError(t, err)
	defer b.Close()
	log, err := b.JS.Stream(t.Context(), "METALBUS_EVENTS")
	require.NoError(t, err)
	eventually(t, "a census is taken", func() bool {
		event, eventErr := log.GetLastMsgForSubject(t.Context(), "metalbus.events.>")
		census, err := log.GetLastMsgForSubject(t.Context(), "metalbus.internal.log.census")
		var counted struct{ At uint64 }
		return eventErr == nil && err == nil && json.Unmarshal(census.Data, &counted) == nil && counted.At >= event.Sequence
	})
}

func leaveRequest(t *testing.T, user *site.User, secret, markFile string) {
	js, err := jetstream.New(user.Client.Conn())
	require.NoError(t, err)
	ack, err := js.Publish(user.Ctx(), "metalbus.requests.demo.secret."+secret, fmt.Appendf(nil,
		`{"specversion":"1.0","id":%q,"source":"me","type":"io.metalbus.secret.requested","data":{"spec":{"data":{"k":"v"}}}}`, secret))
	require.NoError(t, err)
	eventually(t, "the mark has the request", func() bool {
		mark, _ := os.ReadFile(markFile) // it is read again
		return strings.Contains(string(mark), fmt.Sprintf(`%q:{"seq":%d`, ack.Stream, ack.Sequence))
	})
}

// describe opens an undamaged copy.
func describe(t *testing.T, im *image) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(im.dir)))
	s := site.Start(t, dev.Options{Dir: dir, Without: daemon.Services()})
	require.Empty(t, records.Doubts(s.Daemon.Log).List(), "a store that is whole raises no doubt")
	im.actions = len(s.Rack.Journal())
	require.NoError(t, s.Close())

	dir = t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(im.dir)))
	b, err := bus.Visit(t.Context(), config.NATS{StoreDir: filepath.Join(dir, "store"), KeyFile: filepath.Join(dir, "metalbus.key")})
	require.NoError(t, err)
	defer b.Close()
	im.messages = messagesOf(t, b.JS)
}

// messagesOf leaves out requests, which are removed once they are taken.
func messagesOf(t *testing.T, js jetstream.JetStream) map[string][32]byte {
	streams, err := backup.Streams(t.Context(), js)
	require.NoError(t, err)
	all := map[string][32]byte{}
	for _, info := range streams {
		name := info.Config.Name
		for seq := uint64(0); !strings.HasPrefix(name, tenantstreams.RequestStream("")); {
			msg, err := tenantstreams.After(t.Context(), js.Conn(), name, seq)
			if errors.Is(err, jetstream.ErrMsgNotFound) {
				break
			}
			require.NoError(t, err)
			if seq = msg.Sequence; !strings.HasSuffix(msg.Subject, ".log.barrier") && !strings.HasSuffix(msg.Subject, ".log.census") {
				all[fmt.Sprint(name, " ", seq, " ", msg.Subject)] = sha256.Sum256(msg.Data)
			}
		}
	}
	return all
}

// damage harms one file of the store or the mark, and half the time a block.
// An older copy may be of a whole folder. It returns what a changed block now holds.
func damage(t *testing.T, random *rand.Rand, dir string, older []image) (how, file string, damaged []byte) {
	files := []string{"store.mark"}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), "store", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return err
	}))
	if random.IntN(2) == 0 {
		files = slices.DeleteFunc(files, func(name string) bool { return !strings.HasSuffix(name, ".blk") })
	}
	for how = []string{"flip", "cut", "remove", "older copy"}[random.IntN(4)]; ; {
		file = files[random.IntN(len(files))]
		path, old := filepath.Join(dir, file), older[random.IntN(len(older))].dir
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		switch {
		case how == "remove":
			require.NoError(t, os.Remove(path))
			return how, file, nil
		case len(data) == 0:
			continue
		case how == "flip":
			data[random.IntN(len(data))] ^= 1 << random.IntN(8)
		case how == "cut":
			data = data[:random.IntN(len(data))]
		case random.IntN(3) == 0 && file != "store.mark":
			parts := strings.Split(file, "/")
			file = filepath.Join(parts[:1+random.IntN(len(parts)-1)]...)
			if _, err := os.Stat(filepath.Join(old, file)); err != nil {
				continue
			}
			require.NoError(t, os.RemoveAll(filepath.Join(dir, file)))
			require.NoError(t, os.CopyFS(filepath.Join(dir, file), os.DirFS(filepath.Join(old, file))))
			return how, file, nil
		default:
			now := data
			if data, err = os.ReadFile(filepath.Join(old, file)); err != nil || slices.Equal(data, now) {
				continue
			}
			require.NoError(t, os.WriteFile(path, data, 0o600))
			return how, file, nil
		}
		require.NoError(t, os.WriteFile(path, data, 0o600))
		return how, file, data
	}
}

func holdsCopy(t *testing.T, dir string, data []byte) (found bool) {
	require.NoError(t, filepath.WalkDir(filepath.Join(dir, "damaged"), func(path string, _ fs.DirEntry, err error) error {
		kept, _ := os.ReadFile(path) // a folder is no copy
		found = found || kept != nil && slices.Equal(kept, data)
		return err
	}))
	return found
}

// startDamaged gives "whole", "refused" or the reason of the doubt.
func startDamaged(t *testing.T, dir string, im image, revoked string) (verdict string) {
	ctx, cancel := context.WithTimeout(t.Context(), site.Patience)
	defer cancel()
	d, err := dev.Start(ctx, dev.Options{Dir: dir, Instant: true, Logger: site.Logger(t).WithOptions(zap.IncreaseLevel(zap.WarnLevel))})
	if errors.Is(err, daemon.ErrStoreGone) {
		return "refused"
	}
	require.NoError(t, err)
	defer func() {
		assert.Empty(t, d.Rack.Journal()[im.actions:], "no host is touched")
		assert.NoError(t, d.Close())
	}()
	log, admin := d.Daemon.Log, site.Login(t, d.Operator)
	doubts := slices.Sorted(maps.Keys(records.Doubts(log).List()))
	if len(doubts) > 0 {
		findings, _, err := admin.Client.Findings(ctx)
		require.NoError(t, err)
		assert.Contains(t, fmt.Sprint(findings), "metalbus store accept "+doubts[0])
		eventually(t, "the accepted store is reviewed", func() bool {
			// api's count of requests and outcomes may add a doubt of its own.
			if open := records.Doubts(log).List(); len(open) > 0 {
				assert.NoError(t, records.EndDoubts(ctx, log, slices.Collect(maps.Keys(open))))
			}
			last := records.Restores(log).Get(records.RestoreKey)
			return last != nil && last.Reviewed
		})
		// The check of the files gives StoreDamaged alone. Beside StoreWentBack it is the count's.
		if slices.Contains(doubts, records.ReasonWentBack) {
			return records.ReasonWentBack
		}
		return doubts[0]
	}
	has := messagesOf(t, d.Daemon.Bus.JS)
	for name, digest := range im.messages {
		require.Equal(t, digest, has[name], "%s is lost, and nothing says so", name)
	}
	if im.waiting != "" {
		site.Await(site.Login(t, d.Tenant), im.waiting, site.In[*api.Secret](api.PhaseReady))
	}
	_, works := token.Store{Log: log}.Verify(revoked)
	assert.False(t, works)
	assert.NoError(t, invariants.Check(site.Gather(t, d.Daemon.Bus.JS, d.Config, d.Rack.URL)))
	assert.Empty(t, records.Doubts(log).List(), "nor is a doubt raised later")
	return "whole"
}
