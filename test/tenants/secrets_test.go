package tenants

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/drivers/jobs/awxtest"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris/netristest"
	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

const marker = "MARKERq7x9z2w4v6k8"

func fromSecret(spec *api.InstanceSpec) {
	spec.UserDataSecret = &api.SecretKeyRef{Name: "boot", Key: "user"}
}

func readyMessage(o api.Object) string { return o.Common().Condition(api.ConditionReady).Message }

func TestInstanceWaitsForItsSecretAndTheSecretForItsUsers(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 2})
	says := func(text string) func(*api.Instance) bool {
		return func(i *api.Instance) bool { return strings.Contains(readyMessage(i), text) }
	}
	web := site.Instance("web", fromSecret)
	web.Spec.NetworkDataSecret = &api.SecretKeyRef{Name: "boot", Key: "network"}
	created := s.Apply(web)
	assert.Nil(t, site.Await(s.User, "web", says(`spec.userDataSecret: Secret "boot" does not exist`)).Status.Host)
	boot := secret("boot", "user", "#cloud-config\nhostname: first")
	s.Reach(s.Apply(boot))
	site.Await(s.User, "web", says(`spec.networkDataSecret: Secret "boot" has no key "network"`))
	boot.Spec.Data["network"] = "not JSON"
	s.Apply(boot)
	site.Await(s.User, "web", says("must be OpenStack's network_data.json"))
	boot.Spec.Data["network"] = `{"links": [], "networks": [], "services": [{"type": "dns", "address": "192.0.2.53"}]}`
	s.Apply(boot)
	host := s.Reach(created).(*api.Instance).Status.Host.Name
	assert.Regexp(t, `(?s)192\.0\.2\.53.*hostname: first|hostname: first.*192\.0\.2\.53`, string(s.Show(host).ConfigDrive))

	demo := person{t: t, dir: t.TempDir(), file: filepath.Join(s.Dir, dev.ContextFile)}
	output, code := demo.try(demo.run("get secret boot -o yaml")+"---\n"+demo.run("get instance web -o yaml"), "apply -f -")
	assert.Zero(t, code)
	assert.Equal(t, 2, strings.Count(output, "unchanged"), output)

	// An edit reaches the next install, and causes none.
	boot.Spec.Data["user"] = "#cloud-config\nhostname: second"
	s.Apply(boot)
	pool := site.Named("workers", &api.InstancePool{Spec: api.InstancePoolSpec{
		HostSets: []api.HostSet{{HostType: "small", Replicas: 1}}, Instance: site.Instance("", fromSecret).Spec,
	}})
	s.Reach(s.Apply(pool))
	assert.Contains(t, string(s.Show(site.Get[*api.Instance](s.User, "workers-1").Status.Host.Name).ConfigDrive), "hostname: second")
	assert.Equal(t, 1, s.Show(host).Deploys)

	deletion := s.Delete(boot)
	waiting := site.Await(s.User, "boot", site.Says[*api.Secret](api.ConditionReady, "InUse"))
	assert.Contains(t, readyMessage(waiting), "instance web, workers-1; instancepool workers")
	s.Down(pool)
	s.Down(web)
	s.Reach(deletion)
}

// disguises are the marker as it is, in hex, and in base64 at each alignment.
func disguises() []string {
	all := []string{marker, hex.EncodeToString([]byte(marker))}
	for shift := range 3 {
		all = append(all, base64.StdEncoding.EncodeToString([]byte(marker[shift:shift+15])))
	}
	return all
}

func TestMarkerAppearsInNoEventLogMetricErrorOrStoredByte(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	password, logFile := filepath.Join(outside, "password"), filepath.Join(outside, "log")
	require.NoError(t, os.WriteFile(password, []byte(marker+"\n"), 0o600))
	log, err := os.Create(logFile)
	require.NoError(t, err)
	t.Cleanup(func() { log.Close() })
	// These two refuse the marker as a login, so their errors are searched too.
	controller, tower := netristest.Start(t, 1).Settings(), awxtest.Start(t, "/api/v2/")
	controller.PasswordFile, tower.Settings.TokenFile = password, password
	netrisSettings, err := json.Marshal(controller)
	require.NoError(t, err)
	s := site.Start(t, dev.Options{Hosts: 3, Logger: daemon.NewLogger(log, zap.DebugLevel), Configure: func(c *config.Config) {
		var settings map[string]any
		require.NoError(t, json.Unmarshal(c.Backend.Settings, &settings))
		settings["username"], settings["passwordFile"] = "metalbus", password
		c.Backend.Settings, err = json.Marshal(settings)
		require.NoError(t, err)
		c.Jobs = tower.Config()
		// In the other role, so that the rack's stays the one for the default class.
		c.NetworkManagers = append(c.NetworkManagers,
			config.NetworkManager{Name: "netris", Role: "k8s", Driver: config.Driver{Settings: netrisSettings}},
			config.NetworkManager{Name: "jobs", Role: "k8s"})
	}})
	for _, manager := range []string{"netris", "jobs"} {
		s.Admin.Apply(site.Named(manager, &api.NetworkClass{Spec: api.NetworkClassSpec{K8sManager: manager}}))
		s.Apply(site.Named(manager, &api.VirtualNetwork{Spec: api.VirtualNetworkSpec{IPv4CIDR: "10.9.0.0/16", NetworkClass: manager}}))
		site.Await(s.User, manager, func(n *api.VirtualNetwork) bool {
			reason := n.Status.Condition(api.ConditionReady).Reason
			return reason == "ManagerError" || strings.HasPrefix(reason, "Job")
		})
	}
	// The first two deploys are refused, by a back end that repeats what it was sent.
	var refusals atomic.Int32
	s.Rack.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, sent, _ := r.BasicAuth(); sent != marker || !strings.HasSuffix(r.URL.Path, "/states/provision") || refusals.Add(1) > 2 {
			next.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		fault, _ := json.Marshal(map[string]string{"faultstring": "Invalid input: " + string(body)})
		w.WriteHeader(http.StatusInternalServerError)
		fmt.Fprintf(w, `{"error_message": %q}`, fault)
	})
	require.NoError(t, s.Rack.Fail("host-1", hardware.FailDeploy))

	text := "#cloud-config\npassword: " + marker
	inline := s.Up(site.Instance("inline", func(spec *api.InstanceSpec) {
		spec.UserData, spec.NetworkData = text, `{"links": [], "note": "`+marker+`"}`
	}))
	s.Apply(secret("boot", "user", text))
	referring := s.Up(site.Instance("referring", fromSecret))
	require.Greater(t, refusals.Load(), int32(2), "the password was in use")
	for _, i := range []*api.Instance{inline, referring} {
		require.Contains(t, string(s.Show(i.Status.Host.Name).ConfigDrive), marker)
	}

	places := map[string]string{}
	demo := person{t: t, dir: t.TempDir(), file: filepath.Join(s.Dir, dev.ContextFile)}
	const head = "---\n{apiVersion: metalbus.io/v1, metadata: {name: bad}, "
	places["errors"], _ = demo.try(strings.ReplaceAll(strings.Join([]string{
		head + `kind: Instance, spec: {userData: "MARK", userDataSecret: {name: a, key: b}, networkData: MARK, userdata: MARK, image: {url: "http://u:MARK@h/"}}}`,
		head + `kind: Secret, spec: {data: {a: [MARK], b: MARK` + strings.Repeat("x", 64<<10) + `}, stringData: {c: MARK}}}`,
	}, "\n"), "MARK", marker), "apply -f -")
	require.Contains(t, places["errors"], "64 KiB")
	_, err = demo.conn().Request("metalbus.requests.demo.instance.bad", []byte(`{"data": {"spec": {"userData": "`+marker), site.Patience)
	require.NoError(t, err)
	s.Apply(secret("last", "k", "v"))
	places["commands"] = demo.run("get secrets -o json") + demo.run("describe secret boot") + demo.run("describe instance inline") +
		operatorOf(t, s.Dir).run("events -o json")

	response, err := http.Get("http://" + s.Daemon.HTTPAddress + "/metrics") //nolint:noctx // the test's own server
	require.NoError(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Contains(t, string(metrics), "metalbus_")
	places["metrics"] = string(metrics)
	readStreams(t, s.Daemon.Bus.JS, places)
	readFiles(t, s.Dir, places)
	readFiles(t, logFile, places)
	require.Contains(t, places[logFile], "will be retried")

	for place, content := range places {
		for _, disguise := range disguises() {
			if at := strings.Index(content, disguise); at >= 0 {
				t.Errorf("%s has the marker: %s", place, content[max(at-300, 0):at+len(disguise)])
			}
		}
	}
}

// readStreams reads, decrypted, every stream but the secret store.
func readStreams(t *testing.T, js jetstream.JetStream, places map[string]string) {
	for info := range js.ListStreams(t.Context()).Info() {
		if info.Config.Name == "METALBUS_SECRETS" {
			continue
		}
		stream, err := js.Stream(t.Context(), info.Config.Name)
		require.NoError(t, err)
		for seq := info.State.FirstSeq; info.State.Msgs > 0 && seq <= info.State.LastSeq; seq++ {
			if msg, err := stream.GetMsg(t.Context(), seq); err == nil {
				places[fmt.Sprint(info.Config.Name, " ", seq)] = fmt.Sprint(msg.Subject, msg.Header, string(msg.Data))
			} else {
				require.ErrorIs(t, err, jetstream.ErrMsgNotFound)
			}
		}
	}
}

// readFiles leaves out the simulated rack, whose disks do hold user data.
func readFiles(t *testing.T, root string, places map[string]string) {
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "rack" {
			return fs.SkipDir
		}
		data, _ := os.ReadFile(path) // a folder, or a file that the server has just removed
		places[path] = string(data)
		return nil
	}))
}
