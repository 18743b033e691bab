package netris

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
)

// pass is one attempt at a call. With a maxAge it reads cached answers, which may be
// stale, so it gives errMustWrite where it would change something.
type pass struct {
	*Driver
	maxAge time.Duration
}

var errMustWrite = errors.New("there is something to write")

func (d *Driver) live() pass   { return pass{Driver: d} }
func (d *Driver) recent() pass { return pass{Driver: d, maxAge: time.Duration(d.settings.CacheTime)} }

// ensure first looks whether recent answers show nothing to do. Netris can only
// list everything of a kind, so a sweep that asked anew for each call would be quadratic.
func (d *Driver) ensure(do func(pass) error) error {
	if do(d.recent()) == nil {
		return nil
	}
	return do(d.live())
}

// cache has decoded answers, by the kind of object and then by path. Our own
// write to a kind drops all of its answers, those that are under way too.
type cache struct{ kinds sync.Map }

type answer struct {
	asked time.Time
	value any
}

func kindAt(path string) string {
	path, _, _ = strings.Cut(path, "?")
	kind, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(path, "/api/"), "v2/"), "/")
	return kind
}

// read gives a value that others may share, unless p is live.
func read[T any](ctx context.Context, p pass, path string) (value T, err error) {
	answers, asked := entry(&p.cache.kinds, kindAt(path), func() *sync.Map { return &sync.Map{} }), time.Now()
	if known, ok := answers.Load(path); ok && asked.Sub(known.(answer).asked) < p.maxAge {
		return known.(answer).value.(T), nil
	}
	answers.Delete(path)
	data, err := p.client.get(ctx, path)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("understand Netris's answer to GET %s: %w", path, err)
	}
	if p.maxAge > 0 {
		answers.Store(path, answer{asked: asked, value: value})
	}
	return value, nil
}

// readOne gives the one row of that name in the list at path.
func readOne[R row](ctx context.Context, p pass, path, kind, name string) (r R, err error) {
	rows, err := read[table[R]](ctx, p, path)
	if err != nil {
		return r, err
	}
	return rows.only(kind, name)
}

// entry gives m's value for key, and makes one if there is none.
func entry[V any](m *sync.Map, key any, build func() V) V {
	value, ok := m.Load(key)
	if !ok {
		value, _ = m.LoadOrStore(key, build())
	}
	return value.(V)
}

func (p pass) write(ctx context.Context, method, path string, body any) (json.RawMessage, error) {
	if p.maxAge > 0 {
		return nil, errMustWrite
	}
	defer p.cache.kinds.Delete(kindAt(path))
	return p.client.call(ctx, method, path, body)
}

// create gives the new object's id, which comes bare or in an object.
func (p pass) create(ctx context.Context, path string, body object) (number, error) {
	data, err := p.write(ctx, http.MethodPost, path, body)
	if err != nil {
		return 0, err
	}
	var made named
	if json.Unmarshal(data, &made) != nil {
		_ = json.Unmarshal(data, &made.ID) // An id of 0 is refused below.
	}
	if made.ID == 0 {
		return 0, fmt.Errorf("the answer to POST %s has no id", path)
	}
	return made.ID, nil
}

func at(path string, id number) string { return fmt.Sprintf("%s/%d", path, id) }

func inVPC(path string, vpc number) string { return fmt.Sprintf("%s?filterByVpc=%d", path, vpc) }

// remove deletes rows. One that is not found counts as deleted.
func remove[R row](ctx context.Context, p pass, path string, rows ...R) error {
	for _, r := range rows {
		if _, err := p.write(ctx, http.MethodDelete, at(path, r.id()), nil); err != nil && statusOf(err) != http.StatusNotFound {
			return err
		}
	}
	return nil
}

// removeNamed deletes, under path, what the list at listPath has by that name.
func removeNamed[R row](ctx context.Context, p pass, listPath, path, name string) error {
	rows, err := read[table[R]](ctx, p, listPath)
	if err != nil {
		return err
	}
	return remove(ctx, p, path, rows[name]...)
}
