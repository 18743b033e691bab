//go:build pods && linux

package pods

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

const (
	knockEvery   = 50 * time.Millisecond
	requestEvery = 250 * time.Millisecond
	// counter is the annotation that each request sets to its number.
	counter = "example.com/request"
)

// errUnavailable is the answer that tells a caller to repeat its request.
var errUnavailable = errors.New("503")

func (in *installation) upgrade(t *testing.T) {
	web, bus := in.address(t, "api"), in.address(t, "nats")
	acme, err := client.Connect(in.context(t, "acme.json"), nats.SetCustomDialer(dialer(bus)), nats.SkipHostLookup(), nats.Timeout(site.Patience))
	require.NoError(t, err)
	defer acme.Close()

	var overHTTP, overNATS, toAPI, toNATS, repeats int
	var load sync.WaitGroup
	rolling, rolled := context.WithTimeout(t.Context(), longest)
	// steadily counts the calls that succeed, and ends at the first that does not.
	steadily := func(count *int, every time.Duration, call func(ctx context.Context, n string) error) {
		load.Go(func() {
			for tick := time.Tick(every); rolling.Err() == nil; <-tick {
				ctx, cancel := context.WithTimeout(t.Context(), site.Patience)
				err := call(ctx, strconv.Itoa(*count))
				if cancel(); !assert.NoError(t, err, "at %s", time.Now().UTC().Format(time.TimeOnly)) {
					return
				}
				*count++
			}
		})
	}
	steadily(&toNATS, knockEvery, func(context.Context, string) error { return knock(bus, "", "INFO ") })
	steadily(&toAPI, knockEvery, func(context.Context, string) error { return knock(web, "HEAD / HTTP/1.0\r\n\r\n", "HTTP/1.0 200") })
	steadily(&overNATS, requestEvery, func(ctx context.Context, n string) error {
		_, err := acme.ApplyJSON(ctx, api.KindOf(&api.VirtualNetwork{}), "over-nats", []byte(numbered(n)))
		return err
	})
	steadily(&overHTTP, requestEvery, func(ctx context.Context, n string) error {
		for tick := time.Tick(requestEvery); ; <-tick {
			err := in.call(ctx, http.MethodPut, "http://"+web+"/v1/tenants/acme/virtualnetworks/over-http", n, numbered(n))
			if !errors.Is(err, errUnavailable) {
				return err
			}
			repeats++
		}
	})
	// Requests go on until the last old pod has gone.
	stop := sync.OnceFunc(func() { rolled(); load.Wait() })
	defer stop()
	in.sh(t, `k get pods -o name -l app.kubernetes.io/component!=nats >old-pods
helm upgrade metalbus deploy/chart -n metalbus -f values.yaml --set image=localhost/metalbus:next,nats.image=localhost/nats:next --wait`)
	in.hasRolledTo(t, "next")
	in.until(t, "! k get pods -o name | grep -xFf old-pods")
	stop()
	t.Logf("%d new connections to api and %d to NATS; %d requests by NATS, and %d by HTTP with %d repeats after a 503", toAPI, toNATS, overNATS, overHTTP, repeats)

	_, reader := in.login(t)
	eachTookEffectOnce(t, reader, "over-nats", overNATS)
	eachTookEffectOnce(t, reader, "over-http", overHTTP)
	assert.Empty(t, in.sh(t, `k get pods --no-headers | awk '$4 != 0'`), "no container has crashed")
	in.write(t, "site/check.yaml", fmt.Sprintf("{nats: {urls: ['tls://localhost:4222'], keyFile: metalbus.key, caFile: ca.pem}, backend: %s,\n"+
		" networkManagers: [{name: rack, driver: simnet, settings: {url: %q}}]}", in.backend(t, map[string]any{"passwordFile": in.path("ironic-password")}), in.rack.URL))
	site.Check(t, in.path("site/check.yaml"), in.rack.URL)
}

func numbered(n string) string {
	return fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}, "spec": {"ipv4CIDR": "10.8.0.0/16"}}`, counter, n)
}

func eachTookEffectOnce(t *testing.T, u *site.User, name string, sent int) {
	require.Positive(t, sent)
	var want, got []string
	for n := range sent {
		want = append(want, strconv.Itoa(n))
	}
	network := site.Await(u, name, func(n *api.VirtualNetwork) bool { return n.Metadata.Annotations[counter] == want[sent-1] })
	for _, event := range u.History(network) {
		o, err := event.Object()
		require.NoError(t, err)
		got = append(got, o.Head().Metadata.Annotations[counter])
	}
	assert.Equal(t, want, slices.Compact(got), name)
}

// call makes a request as acme, on a new connection, and wants a 2xx.
func (in *installation) call(ctx context.Context, method, url, key, body string) error {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Close = true
	request.Header.Set("Authorization", "Bearer "+in.token)
	if key != "" {
		request.Header.Set("Idempotency-Key", key)
	}
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	switch {
	case answer.StatusCode == http.StatusServiceUnavailable:
		return errUnavailable
	case answer.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s: %s", answer.Status, text)
	}
	return err
}

// dialer goes to its address, whatever the URL names.
type dialer string

func (d dialer) Dial(network, _ string) (net.Conn, error) {
	return net.DialTimeout(network, string(d), site.Patience)
}

// knock opens a connection, and checks how the answer begins.
func knock(address, say, want string) error {
	conn, err := dialer(address).Dial("tcp", "")
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(site.Patience)); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, say); err != nil {
		return err
	}
	line, err := bufio.NewReader(conn).ReadString('\n')
	if err == nil && !strings.HasPrefix(line, want) {
		err = fmt.Errorf("%s answers %q", address, line)
	}
	return err
}
