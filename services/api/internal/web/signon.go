package web

import (
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"strings"

	"golang.org/x/time/rate"
	"k8s.io/utils/lru"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/services/api/internal/signon"
)

// Anybody can have the provider called, so each address has a rate. It is wide
// enough for all the people behind one proxy.
const (
	signOnsPerSecond, signOnBurst = 10, 200
	signOnAddresses               = 10_000
)

// signOn serves the steps of single sign-on. service is nil without a provider.
func signOn(service *signon.Service) answering {
	paces := lru.New(signOnAddresses)
	return func(w http.ResponseWriter, r *http.Request) error {
		step := signon.Call{Step: strings.TrimPrefix(r.URL.Path, routes.SignOnPath), Host: r.Host}
		switch {
		case step.Step == "" && r.Method == http.MethodGet:
			writeJSON(w, http.StatusOK, routes.SignOnAnswer{Enabled: service != nil})
			return nil
		case service == nil:
			return refuse("", events.CodeNotFound, "this installation has no single sign-on: the operator sets it up in api.signOn")
		case r.Method != http.MethodPost:
			w.Header().Set("Allow", http.MethodPost)
			return refuse("", events.CodeMethodNotAllowed, "this path takes POST")
		}
		step.From, _, _ = net.SplitHostPort(r.RemoteAddr) // the server sets both parts
		pace, known := paces.Get(step.From)
		if !known {
			pace = rate.NewLimiter(signOnsPerSecond, signOnBurst)
			paces.Add(step.From, pace)
		}
		if !pace.(*rate.Limiter).Allow() {
			return refuse("", events.CodeTooManyRequests, "this address signs in too often: try again")
		}
		body, err := (&call{Request: r, w: w}).body()
		if err != nil {
			return err
		}
		if json.Unmarshal(body, &step.SignOnCall) != nil {
			return refuse("", events.CodeMalformed, "the body must be a JSON object of texts")
		}
		answer, err := service.Take(r.Context(), step)
		if refused, ok := errors.AsType[events.FieldError](err); ok {
			return badCall(problem.List{refused})
		}
		if err == nil {
			writeJSON(w, http.StatusOK, answer)
		}
		return err
	}
}
