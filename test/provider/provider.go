// Package provider runs zitadel/oidc's OpenID Connect provider, with its example's pages and store, on loopback.
package provider

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/zitadel/oidc/v3/example/server/exampleop"
	"github.com/zitadel/oidc/v3/example/server/storage"
	"github.com/zitadel/oidc/v3/pkg/crypto"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"
)

// ClientID is Metalbus's, and Password everybody's.
const (
	ClientID = "metalbus"
	Password = "correct horse"
)

// Person has the address NAME@example.com.
type Person struct {
	Unverified bool
	Groups     []string
}

// Provider runs until its test ends.
type Provider struct {
	*httptest.Server
	t     *testing.T
	store *store

	mu       sync.Mutex
	people   map[string]Person
	redirect string
	spoil    func(*oidc.IDTokenClaims)
}

// endpoints guards a variable of zitadel's package, which each new provider writes and all read.
var endpoints sync.RWMutex

// Start runs a provider. With no secret, its client is a public one.
func Start(t *testing.T, secret string) *Provider {
	p := &Provider{t: t, people: map[string]Person{}, Server: httptest.NewUnstartedServer(nil)}
	registered := storage.NativeClient(ClientID)
	if secret != "" {
		registered = storage.WebClient(ClientID, secret)
	}
	p.store = &store{Storage: storage.NewStorageWithClients(users{p}, map[string]*storage.Client{ClientID: registered}), p: p}
	endpoints.Lock()
	defer endpoints.Unlock()
	mux := http.NewServeMux()
	mux.Handle("/", p.spoiling(exampleop.SetupServer("http://"+p.Listener.Addr().String(), p.store, slog.Default(), false)))
	mux.HandleFunc("/favicon.ico", func(http.ResponseWriter, *http.Request) {}) // or a browser logs an error
	p.Config.Handler = mux
	p.Start()
	t.Cleanup(p.Close)
	return p
}

func (p *Provider) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

// Set adds or changes a person.
func (p *Provider) Set(name string, person Person) { p.locked(func() { p.people[name] = person }) }

// Register sets the client's redirect URI.
func (p *Provider) Register(redirect string) { p.locked(func() { p.redirect = redirect }) }

// Spoil changes each later ID token, which still has the provider's signature.
func (p *Provider) Spoil(change func(*oidc.IDTokenClaims)) { p.locked(func() { p.spoil = change }) }

func (p *Provider) spoiling(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		endpoints.RLock()
		defer endpoints.RUnlock()
		var spoil func(*oidc.IDTokenClaims)
		p.locked(func() { spoil = p.spoil })
		made := httptest.NewRecorder()
		next.ServeHTTP(made, r)
		body := made.Body.Bytes()
		var tokens oidc.AccessTokenResponse
		if spoil != nil && json.Unmarshal(body, &tokens) == nil && tokens.IDToken != "" {
			var claims oidc.IDTokenClaims
			_, err := oidc.ParseToken(tokens.IDToken, &claims)
			assert.NoError(p.t, err)
			claims.Claims = nil
			spoil(&claims)
			key, _ := p.store.SigningKey(r.Context()) // it is in memory
			signer, err := op.SignerFromKey(key)
			assert.NoError(p.t, err)
			tokens.IDToken, err = crypto.Sign(&claims, signer)
			assert.NoError(p.t, err)
			body, _ = json.Marshal(tokens) // it was JSON a moment ago
		}
		maps.Copy(w.Header(), made.Header())
		w.WriteHeader(made.Code)
		_, _ = w.Write(body) // fails only for a reader who has left
	})
}

// visit posts a form, or gets the page if there is none, and gives where it has led.
func (p *Provider) visit(browser *http.Client, address string, form url.Values) *url.URL {
	p.t.Helper()
	open := func() (*http.Response, error) { return browser.PostForm(address, form) }
	if form == nil {
		open = func() (*http.Response, error) { return browser.Get(address) }
	}
	response, err := open()
	require.NoError(p.t, err)
	defer response.Body.Close()
	require.Equal(p.t, http.StatusOK, response.StatusCode, address)
	return response.Request.URL
}

// Authorize fills in the form that address leads to, and gives the code that comes back.
func (p *Provider) Authorize(address, name string) string {
	p.t.Helper()
	id := p.visit(p.Client(), address, nil).Query().Get("authRequestID")
	return p.visit(p.Client(), p.URL+"/login/username", url.Values{"id": {id}, "username": {name}, "password": {Password}}).Query().Get("code")
}

// Answer confirms a device's code with the action allowed or denied.
func (p *Provider) Answer(userCode, name, action string) {
	p.t.Helper()
	jar, _ := cookiejar.New(nil) // it has no options to refuse
	browser := &http.Client{Transport: p.Client().Transport, Jar: jar}
	p.visit(browser, p.URL+"/device/login", url.Values{"user_code": {userCode}, "username": {name}, "password": {Password}})
	p.visit(browser, p.URL+"/device/confirm?action="+action, nil)
}

type users struct{ p *Provider }

func (u users) GetUserByID(name string) (user *storage.User) {
	u.p.locked(func() {
		if person, known := u.p.people[name]; known {
			user = &storage.User{ID: name, Username: name, Password: Password, Email: name + "@example.com", EmailVerified: !person.Unverified}
		}
	})
	return user
}

func (u users) GetUserByUsername(name string) *storage.User { return u.GetUserByID(name) }
func (users) ExampleClientID() string                       { return "unused" }

// store adds groups to the example's, and one client for both flows.
type store struct {
	*storage.Storage
	p       *Provider
	devices sync.Mutex
}

func (s *store) GetClientByClientID(ctx context.Context, id string) (op.Client, error) {
	registered, err := s.Storage.GetClientByClientID(ctx, id)
	c := client{Client: registered}
	s.p.locked(func() { c.redirect = s.p.redirect })
	return c, err
}

func (s *store) SetUserinfoFromToken(ctx context.Context, info *oidc.UserInfo, tokenID, subject, origin string) error {
	s.p.locked(func() { info.AppendClaims("groups", s.p.people[subject].Groups) })
	return s.Storage.SetUserinfoFromToken(ctx, info, tokenID, subject, origin)
}

// CreateAccessAndRefreshTokens names the client of a device's refresh token, which the example forgets.
func (s *store) CreateAccessAndRefreshTokens(ctx context.Context, request op.TokenRequest, current string) (string, string, time.Time, error) {
	if device, ok := request.(*op.DeviceAuthorizationState); ok {
		request = &storage.AuthRequest{ApplicationID: device.ClientID, UserID: device.Subject, Scopes: device.Scopes}
	}
	return s.Storage.CreateAccessAndRefreshTokens(ctx, request, current)
}

// GetDeviceAuthorizatonState gives a copy, since the example changes the state while it is read.
func (s *store) GetDeviceAuthorizatonState(ctx context.Context, clientID, deviceCode string) (state *op.DeviceAuthorizationState, err error) {
	s.devices.Lock()
	defer s.devices.Unlock()
	if state, err = s.Storage.GetDeviceAuthorizatonState(ctx, clientID, deviceCode); err != nil {
		return nil, err
	}
	return new(*state), nil
}

func (s *store) CompleteDeviceAuthorization(ctx context.Context, userCode, subject string) error {
	s.devices.Lock()
	defer s.devices.Unlock()
	return s.Storage.CompleteDeviceAuthorization(ctx, userCode, subject)
}

type client struct {
	op.Client
	redirect string
}

func (c client) RedirectURIs() []string { return []string{c.redirect} }

func (client) GrantTypes() []oidc.GrantType {
	return []oidc.GrantType{oidc.GrantTypeCode, oidc.GrantTypeDeviceCode, oidc.GrantTypeRefreshToken}
}
