package dev

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/pkg/client"
)

// httpFile lets links and open consoles outlast a restart, which the context
// files do not.
const httpFile = "http.json"

type httpMemory struct {
	Listen string            `json:"listen"`
	Tokens map[string]string `json:"tokens"`
}

// lastHTTP is empty in a new folder, and what it lacks is made afresh.
func (d *Dev) lastHTTP() (last httpMemory) {
	text, _ := os.ReadFile(d.path(httpFile))
	_ = json.Unmarshal(text, &last)
	return last
}

// serveAPI does so even if the api service is left out, as a standby would.
func (d *Dev) serveAPI(context.Context) error {
	if err := d.Daemon.ServeAPI(); err == nil {
		return nil
	}
	d.own.API.HTTP.Listen = anyPort
	return d.Daemon.ServeAPI()
}

// signIn gives each context the API's address and a token.
func (d *Dev) signIn(ctx context.Context, contexts ...*client.Context) error {
	if err := d.Daemon.Log.Sync(ctx); err != nil {
		return err
	}
	store, last := token.Store{Log: d.Daemon.Log}, d.lastHTTP()
	next := httpMemory{Listen: strings.TrimPrefix(d.Daemon.APIURL, "http://"), Tokens: map[string]string{}}
	for _, c := range contexts {
		c.HTTPURL, c.Token = d.Daemon.APIURL, last.Tokens[c.Tenant]
		if _, valid := store.Verify(c.Token); !valid {
			c.Token = token.New()
			_, err := store.Add(ctx, token.Hash(c.Token), token.Grant{Tenant: c.Tenant, Note: "metalbus dev"})
			// The token of a tenant that the user has deleted opens nothing.
			if err != nil && !errors.As(err, new(events.FieldError)) {
				return err
			}
		}
		next.Tokens[c.Tenant] = c.Token
	}
	text, err := json.Marshal(next)
	if err != nil {
		return err
	}
	return renameio.WriteFile(d.path(httpFile), text, 0o600)
}
