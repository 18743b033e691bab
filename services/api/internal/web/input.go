package web

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/services/api/internal/envelope"
	"github.com/metalbus/metalbus/services/api/internal/validate"
)

var errTooLarge = refuse("", events.CodeTooLarge, "the request is larger than the limit of %d KiB", envelope.MaxBytes>>10)

// readQuery refuses what it does not know: a misspelt dryRun must not be a real one.
func readQuery(raw string, known []string) (url.Values, error) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, refuse("", events.CodeMalformed, "the query string cannot be read: percent-encode its values")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch field := problem.Field("", name); {
		case len(known) == 0:
			return nil, refuse(field, events.CodeUnknownField, "this route takes no parameters")
		case !slices.Contains(known, name):
			return nil, refuse(field, events.CodeUnknownField, "is no parameter of this route (there are: %s)", strings.Join(known, ", "))
		case len(query[name]) > 1:
			return nil, refuse(field, events.CodeInvalid, "is given twice")
		}
	}
	return query, nil
}

// flag is true for a parameter that is only named, too.
func (c *call) flag(name string, problems *problem.List) bool {
	if c.query.Get(name) == "" {
		return c.query.Has(name)
	}
	set, err := strconv.ParseBool(c.query.Get(name))
	if err != nil {
		problems.Add(name, events.CodeInvalid, "must be true or false")
	}
	return set
}

// count gives 0 for a parameter that is absent or empty.
func (c *call) count(name string, problems *problem.List) int {
	n, err := strconv.Atoi(c.query.Get(name))
	if c.query.Get(name) != "" && (err != nil || n < 0) {
		problems.Add(name, events.CodeInvalid, "must be a whole number that is not negative")
	}
	return n
}

func (c *call) labels(name string, problems *problem.List) map[string]string {
	terms, err := labels.ParseToRequirements(c.query.Get(name))
	wanted, fits := map[string]string{}, err == nil
	for _, term := range terms {
		_, twice := wanted[term.Key()]
		if fits = fits && !twice && (term.Operator() == selection.Equals || term.Operator() == selection.DoubleEquals); fits {
			wanted[term.Key()] = term.ValuesUnsorted()[0]
		}
	}
	if !fits {
		problems.Add(name, events.CodeInvalid, "must be labels that are all to be equal, each named once, as in app=web,tier=front")
	}
	return wanted
}

func (c *call) target() validate.Target {
	return validate.Target{Tenant: c.tenant, Kind: c.route.Kind, Name: c.PathValue("name")}
}

// createOnly refuses the conditions that it cannot honour, rather than drop them.
func (c *call) createOnly() (bool, error) {
	unless := c.Header.Get("If-None-Match")
	if c.Header.Get("If-Match") != "" || unless != "" && (unless != "*" || c.route.Operation != routes.Apply) {
		return false, refuse("", events.CodeInvalid, "resources have no entity tags: the preconditions are metadata.uid, metadata.generation, and If-None-Match: * on PUT")
	}
	return unless != "", nil
}

func (c *call) body() ([]byte, error) {
	if c.ContentLength > envelope.MaxBytes {
		return nil, errTooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.Body, envelope.MaxBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		return nil, errTooLarge
	}
	if err != nil {
		return nil, refuse("", events.CodeMalformed, "the body did not arrive whole, or not in time")
	}
	return bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))), nil
}
