package signon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/config/secretfile"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/routes"
)

const providerTimeout = 10 * time.Second

// provider is Metalbus's client at the identity provider.
type provider struct {
	config.SignOn
	secret    string
	transport http.RoundTripper
	// found is set at first use, so that a provider which is down stops no start.
	found atomic.Pointer[oidc.Provider]
}

func newProvider(settings config.SignOn) (_ *provider, err error) {
	p := &provider{SignOn: settings}
	if p.transport, err = secretfile.Transport(p.CAFile); err != nil {
		return nil, fmt.Errorf("api.signOn.%w", err)
	}
	if p.ClientSecretFile != "" || p.ClientSecretEnv != "" {
		p.secret, err = secretfile.Read("api.signOn.clientSecret", p.ClientSecretFile, p.ClientSecretEnv)
	}
	return p, err
}

// RoundTrip adds the secret where the library leaves it out, and RFC 8628 wants it.
func (p *provider) RoundTrip(r *http.Request) (*http.Response, error) {
	if found := p.found.Load(); p.secret != "" && found != nil && r.URL.String() == found.Endpoint().DeviceAuthURL {
		r = r.Clone(r.Context())
		r.SetBasicAuth(url.QueryEscape(p.ClientID), url.QueryEscape(p.secret))
	}
	return p.transport.RoundTrip(r)
}

// discover gives the context that the other methods need.
func (p *provider) discover(ctx context.Context) (context.Context, error) {
	ctx = oidc.ClientContext(ctx, &http.Client{Transport: p, Timeout: providerTimeout})
	if p.found.Load() == nil {
		found, err := oidc.NewProvider(ctx, p.Issuer)
		if err != nil {
			return ctx, providerError{err}
		}
		p.found.CompareAndSwap(nil, found)
	}
	return ctx, nil
}

func (p *provider) client(redirect string, scopes ...string) *oauth2.Config {
	endpoint := p.found.Load().Endpoint()
	// Left to guess, the library would send each refused call twice.
	if endpoint.AuthStyle = oauth2.AuthStyleInParams; p.secret != "" {
		endpoint.AuthStyle = oauth2.AuthStyleInHeader
	}
	return &oauth2.Config{
		ClientID: p.ClientID, ClientSecret: p.secret, Endpoint: endpoint, RedirectURL: redirect,
		Scopes: slices.Compact(slices.Sorted(slices.Values(slices.Concat([]string{oidc.ScopeOpenID, "email"}, p.Scopes, scopes)))),
	}
}

// nonceOf ties the ID token to the verifier, even if the provider ignores PKCE.
func nonceOf(verifier string) string { return oauth2.S256ChallengeFromVerifier("nonce " + verifier) }

// startBrowser keeps nothing: the browser does, so any replica can finish.
func (p *provider) startBrowser(redirect string) routes.SignOnAnswer {
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	address := p.client(redirect).AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), oidc.Nonce(nonceOf(verifier)))
	return routes.SignOnAnswer{URL: address, State: state, Verifier: verifier}
}

func (p *provider) redeemCode(ctx context.Context, call routes.SignOnCall) (person, error) {
	tokens, err := p.client(call.Redirect).Exchange(ctx, call.Code, oauth2.VerifierOption(call.Verifier))
	if err != nil {
		return person{}, judge(err)
	}
	return p.identify(ctx, tokens, expectation{nonce: nonceOf(call.Verifier)})
}

func (p *provider) startDevice(ctx context.Context) (routes.SignOnAnswer, error) {
	client := p.client("", oidc.ScopeOfflineAccess)
	if client.Endpoint.DeviceAuthURL == "" {
		return routes.SignOnAnswer{}, refusal(events.CodeNotFound, "the identity provider has no device flow, which `metalbus login` needs")
	}
	begun, err := client.DeviceAuth(ctx)
	if err != nil {
		return routes.SignOnAnswer{}, providerError{err}
	}
	answer := routes.SignOnAnswer{URL: begun.VerificationURI, UserCode: begun.UserCode, Code: begun.DeviceCode, Interval: begun.Interval, Expires: begun.Expiry}
	if begun.VerificationURIComplete != "" {
		answer.URL = begun.VerificationURIComplete
	}
	return answer, nil
}

var (
	errPending  = errors.New("the person has not answered")
	errSlowDown = errors.New("the provider is asked too often")
)

// pollDevice asks once. The library's device flow would go on asking, and hold the call open.
func (p *provider) pollDevice(ctx context.Context, code string) (person, error) {
	endpoint := p.client("").Endpoint
	tokens, err := (&clientcredentials.Config{
		ClientID: p.ClientID, ClientSecret: p.secret, TokenURL: endpoint.TokenURL, AuthStyle: endpoint.AuthStyle,
		EndpointParams: url.Values{"grant_type": {"urn:ietf:params:oauth:grant-type:device_code"}, "device_code": {code}},
	}).Token(ctx)
	if err != nil {
		return person{}, judge(err)
	}
	return p.identify(ctx, tokens, expectation{})
}

func (p *provider) refresh(ctx context.Context, refreshToken string) (person, error) {
	tokens, err := p.client("").TokenSource(ctx, &oauth2.Token{RefreshToken: refreshToken}).Token()
	if err != nil {
		return person{}, judge(err)
	}
	return p.identify(ctx, tokens, expectation{renewal: true})
}

// providerError is a fault of the provider or of its settings, and not of the person.
type providerError struct{ cause error }

// Error leaves out the body of a refusal, which may repeat what was sent.
func (e providerError) Error() string {
	if refused, ok := errors.AsType[*oauth2.RetrieveError](e.cause); ok {
		return fmt.Sprintf("it answers %s %s", refused.Response.Status, problem.Shown(refused.ErrorCode))
	}
	return fmt.Sprintf("%.300s", e.cause)
}

// judge tells the provider's no from its failure.
func judge(err error) error {
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		switch refused.ErrorCode {
		case "authorization_pending":
			return errPending
		case "slow_down":
			return errSlowDown
		case "invalid_grant", "invalid_request", "access_denied", "expired_token":
			return refusal(events.CodeUnauthorized, "the identity provider has refused (%s)", refused.ErrorCode)
		}
	}
	return providerError{err}
}

func refusal(code events.Code, format string, args ...any) error {
	return events.FieldError{Code: code, Message: fmt.Sprintf(format, args...)}
}
