package lease

import (
	"context"
	"net/http"
)

type checkKey struct{}

// Check fails once the lease under which ctx runs may be another's. The context
// ends then too, but a process that wakes from a pause can act before it has.
func Check(ctx context.Context) error {
	if check, ok := ctx.Value(checkKey{}).(func() error); ok {
		return check()
	}
	return nil
}

// Guard makes next check the lease before each request that may change
// something. A driver looks before it acts, and may be paused in between.
func Guard(next http.RoundTripper) http.RoundTripper { return guard{next} }

type guard struct{ next http.RoundTripper }

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := Check(request.Context()); err != nil && request.Method != http.MethodGet {
		if request.Body != nil {
			_ = request.Body.Close() // a RoundTripper must, and nothing was read
		}
		return nil, err
	}
	return g.next.RoundTrip(request)
}
