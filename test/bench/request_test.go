//go:build bench

package bench

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// writesWindow is a multiple of the periods of what an idle installation writes.
const writesWindow = 10 * time.Second

func BenchmarkOneRequest(b *testing.B) {
	baseline := medianOf(samples, startBare(b).chain())
	for _, variant := range [][]string{{"no-console"}, {"with-console", "--no-consoles=false"}} {
		b.Run(variant[0], func(b *testing.B) {
			r := startRack(b, b.TempDir(), spareHosts, variant[1:]...)
			ratio("ms", milliseconds(medianOf(samples, r.requestOne)), milliseconds(baseline)).report(b)
		})
	}
}

// BenchmarkWrites counts all that the log takes: events, records and barriers.
func BenchmarkWrites(b *testing.B) {
	const instances, reads = 50, 1000
	r := startRack(b, b.TempDir(), instances+1)
	_, name := r.request(1)
	// during gives the writes and the length of a window that the work begins.
	during := func(work func()) (writes, windows float64) {
		count, start := r.countWrites(), time.Now()
		work()
		length := time.Since(start).Truncate(writesWindow) + writesWindow
		time.Sleep(length - time.Since(start))
		return float64(count()), float64(length / writesWindow)
	}
	idle, _ := during(func() {})

	b.Run("one-instance", func(b *testing.B) {
		t := r.on(b)
		writes, windows := during(func() {
			for range instances {
				t.request(1)
			}
		})
		ratio("writes", (writes-idle*windows)/instances, hops).report(b)
	})
	b.Run("1000-http-reads", func(b *testing.B) {
		list := "/v1/tenants/" + r.Tenant.Tenant + "/instances"
		paths := []string{"/v1/whoami", list, list + "/" + name}
		writes, windows := during(func() {
			for n := range reads {
				get(b, r.Tenant.HTTPURL+paths[n%len(paths)], r.Tenant.Token)
			}
		})
		ratio("writes", writes, idle*windows).report(b)
	})
}

func get(b *testing.B, url, token string) {
	request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, url, nil)
	require.NoError(b, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(b, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(b, err)
	require.Equal(b, http.StatusOK, response.StatusCode, "%s", body)
}
