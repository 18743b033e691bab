package crash

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	kubeconfig "k8s.io/client-go/tools/clientcmd/api"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/sim/control"
)

// reroute puts a proxy on every wire that the configuration names, so that
// each request of a driver is an effect.
func (r *run) reroute(c config.Config) (*config.Config, error) {
	c.NetworkManagers = slices.Clone(c.NetworkManagers)
	all := []*config.Driver{&c.Backend, &c.Jobs.Driver}
	for i := range c.NetworkManagers {
		all = append(all, &c.NetworkManagers[i].Driver)
	}
	for _, d := range all {
		if d.Settings == nil {
			continue
		}
		var settings any
		err := json.Unmarshal(d.Settings, &settings)
		if err = errors.Join(err, r.rerouteIn(d.Driver, settings)); err != nil {
			return nil, err
		}
		if d.Settings, err = json.Marshal(settings); err != nil {
			return nil, err
		}
	}
	return &c, nil
}

func (r *run) rerouteIn(driver string, settings any) (err error) {
	list, _ := settings.([]any)
	object, _ := settings.(map[string]any)
	for key, value := range object {
		var failed error
		switch key {
		case "url":
			object[key], failed = r.proxy(driver, value.(string), upstream)
		case "kubeconfigFile":
			object[key], failed = r.proxyCluster(driver, value.(string))
		case "ovsdb":
			object[key], failed = r.proxyOVSDB(cmp.Or(object["bridge"], object["chassis"]).(string), value.(string))
		case "northbound", "southbound":
			servers := value.([]any)
			servers[0], failed = r.proxyOVSDB(key, servers[0].(string))
		default:
			list = append(list, value)
		}
		err = errors.Join(err, failed)
	}
	for _, inner := range list {
		err = errors.Join(err, r.rerouteIn(driver, inner))
	}
	return err
}

var upstream = &http.Transport{MaxIdleConnsPerHost: 8}

func (r *run) proxy(driver, address string, next http.RoundTripper) (string, error) {
	to, err := url.Parse(address)
	if err != nil {
		return "", err
	}
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   func(request *httputil.ProxyRequest) { request.SetURL(to) },
		Transport: wire{run: r, driver: driver, next: next},
		ErrorLog:  log.New(io.Discard, "", 0), // each crash breaks a stream
		ErrorHandler: func(w http.ResponseWriter, request *http.Request, err error) {
			switch {
			case errors.Is(err, errFailed):
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			case errors.Is(err, errLost) && request.Method == http.MethodGet:
				// Go's client would hide a broken connection, by asking again.
				http.Error(w, err.Error(), http.StatusGatewayTimeout)
			default:
				panic(http.ErrAbortHandler)
			}
		},
	})
	r.closers = append(r.closers, func() { server.CloseClientConnections(); server.Close() })
	return server.URL, nil
}

// proxyCluster returns a kubeconfig whose server is a proxy, which has the credentials.
func (r *run) proxyCluster(driver, file string) (string, error) {
	loaded, err := clientcmd.LoadFromFile(file)
	if err != nil {
		return "", err
	}
	cluster, err := clientcmd.BuildConfigFromFlags("", file)
	if err != nil {
		return "", err
	}
	transport, err := rest.TransportFor(cluster)
	if err != nil {
		return "", err
	}
	address, err := r.proxy(driver, cluster.Host, transport)
	if err != nil {
		return "", err
	}
	own, err := os.CreateTemp(r.dir, "kubeconfig")
	if err != nil {
		return "", err
	}
	defer own.Close()
	return own.Name(), clientcmd.WriteToFile(kubeconfig.Config{
		CurrentContext: "proxy",
		Clusters:       map[string]*kubeconfig.Cluster{"proxy": {Server: address}},
		Contexts:       map[string]*kubeconfig.Context{"proxy": {Cluster: "proxy", Namespace: loaded.Contexts[loaded.CurrentContext].Namespace}},
	}, own.Name())
}

// wire makes each request to one system an effect.
type wire struct {
	*run
	driver string
	next   http.RoundTripper
}

var errRefused = errors.New("the request is refused")

func (w wire) RoundTrip(request *http.Request) (response *http.Response, err error) {
	if request.URL.Path == control.LeasesPath || request.URL.Query().Has("watch") {
		return w.next.RoundTrip(request) // it lasts as long as the run
	}
	// A request that has left is served, whatever becomes of its sender.
	request = request.WithContext(context.WithoutCancel(request.Context()))
	var body []byte
	if request.Body != nil {
		if body, err = buffer(&request.Body); err != nil {
			return nil, err
		}
	}
	err = w.effect(w.driver+" "+sortOfRequest(request, body), func() (err error) {
		if response, err = w.next.RoundTrip(request); err != nil { //nolint:bodyclose // buffer does
			return err
		}
		if _, err = buffer(&response.Body); err == nil && response.StatusCode >= 400 && response.StatusCode != http.StatusNotFound {
			return errRefused
		}
		return err
	})
	if err != nil && !errors.Is(err, errRefused) {
		return nil, err
	}
	return response, nil
}

func buffer(body *io.ReadCloser) ([]byte, error) {
	defer (*body).Close()
	content, err := io.ReadAll(*body)
	*body = io.NopCloser(bytes.NewReader(content))
	return content, err
}

// sortOfRequest leaves out what differs from life to life. It keeps AWX's
// template and Ironic's verb.
func sortOfRequest(request *http.Request, body []byte) string {
	parts := strings.Split(request.URL.Path, "/")
	for i, part := range parts {
		fixed := len(part) == 2 && part[0] == 'v' || strings.HasPrefix(part, "v1") || strings.Contains(part, ".")
		if strings.ContainsAny(part, "0123456789") && !fixed && parts[i-1] != "job_templates" {
			parts[i] = "ID"
		}
	}
	var verb struct{ Target string }
	_ = json.Unmarshal(body, &verb) // most requests have none
	if !strings.Contains(request.URL.Path, "/states/") {
		verb.Target = request.URL.Query().Get("name")
	}
	return strings.TrimSpace(request.Method + " " + strings.Join(parts, "/") + " " + verb.Target)
}
