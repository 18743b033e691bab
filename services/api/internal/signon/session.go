package signon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nkeys"
	"golang.org/x/time/rate"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/routes"
	"github.com/metalbus/metalbus/internal/identity/account"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/identity/signing"
	"github.com/metalbus/metalbus/internal/identity/token"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	// mostPerPerson keeps one person from using up all the tenant's logins.
	mostPerPerson = 50
	// Their rate keeps them from using up its part of the audit trail.
	signInBurst, signInPause = 60, 5 * time.Minute
	pacedPeople              = 10_000
)

func (s *Service) withinRate(who person, m *api.Member) bool {
	key := m.Metadata.UID + " " + who.subject
	pace, known := s.paces.Get(key)
	if !known {
		pace = rate.NewLimiter(rate.Every(signInPause), signInBurst)
		s.paces.Add(key, pace)
	}
	return pace.(*rate.Limiter).Allow()
}

func noteOf(who person) string { return "sign-in of " + who.String() }

func (s *Service) store(by member.Caller) token.Store {
	return token.Store{Log: s.env.Log, Audit: s.env.Audit, By: by}
}

// admit records that the person signs in as m, with the login of that id, and has add make it.
func (s *Service) admit(ctx context.Context, c Call, who person, m *api.Member, id string, add func(token.Store, token.Grant) error) error {
	me, grant := member.As(m, events.AuthAppUser), token.Grant{Tenant: m.Metadata.Tenant, Member: m.Metadata.Name, Note: noteOf(who)}
	if !s.withinRate(who, m) {
		return refusal(events.CodeQuotaExceeded, "%s signs in too often: try again in five minutes", who)
	}
	store := s.store(me)
	logins, err := store.Logins(ctx, grant.Tenant, grant.Member)
	if err != nil {
		return err
	}
	if len(slices.DeleteFunc(logins, func(l events.Login) bool { return l.Note != grant.Note })) >= mostPerPerson {
		return refusal(events.CodeQuotaExceeded, "%s is signed in %d times, which is the limit: sign out somewhere, or have an admin revoke some", who, mostPerPerson)
	}
	if err := add(store, grant); err != nil {
		return err
	}
	// The store knows the member by its name, which may have passed to somebody else meanwhile.
	if _, now := store.Session(id); now == nil || now.Metadata.UID != m.Metadata.UID || now.Spec.RevokeTrigger != m.Spec.RevokeTrigger {
		return refusal(events.CodeConflict, "member %s has just been changed: sign in again", m.Metadata.Name)
	}
	entry := me.Entry(events.AuditSignedIn, grant.Tenant, fmt.Sprintf("%s by single sign-on from %s, with login %s", who, c.From, id))
	entry.Kind, entry.Name = member.Kind.Token(), grant.Member
	return s.env.Audit.Record(ctx, entry)
}

// openSession ends a sign-in to the console with a token.
func (s *Service) openSession(ctx context.Context, c Call) (answer routes.SignOnAnswer, err error) {
	who, err := s.provider.redeemCode(ctx, c.SignOnCall)
	if err != nil {
		return answer, err
	}
	m, tenants, err := s.choose(who, c.Tenant)
	if m == nil {
		return routes.SignOnAnswer{Tenants: tenants}, err
	}
	secret := token.New()
	return routes.SignOnAnswer{Token: secret}, s.admit(ctx, c, who, m, token.ID(secret), func(store token.Store, grant token.Grant) error {
		grant.Expires = after(s.provider.ConsoleLifetime)
		_, err := store.Add(ctx, token.Hash(secret), grant)
		return err
	})
}

// endSession leaves alone a token that no sign-in gave: others may be using it.
func (s *Service) endSession(ctx context.Context, secret string) error {
	if err := s.env.Log.Sync(ctx); err != nil {
		return err
	}
	if me, valid := s.store(member.Caller{}).Verify(secret); valid && me.Type == events.AuthAppUser {
		return s.store(me).Revoke(ctx, me.Tenant, token.ID(secret))
	}
	return nil
}

// endLogin wants a signature, since a login's public key is no secret.
func (s *Service) endLogin(ctx context.Context, c Call) error {
	key, err := nkeys.FromPublicKey(c.User)
	signature, _ := base64.StdEncoding.DecodeString(c.Code) // what is no base64 does not verify
	if err != nil || key.Verify([]byte(routes.SignOnEnd), signature) != nil {
		return refusal(events.CodeUnauthorized, "the code is not the user's signature")
	}
	if err := s.env.Log.Sync(ctx); err != nil {
		return err
	}
	if _, m := s.store(member.Caller{}).Session(c.User); m != nil {
		return s.store(member.As(m, events.AuthAppUser)).EndSession(ctx, c.User)
	}
	return nil
}

// openLogin ends the device flow with credentials. They are listed once, until
// the login's end, and every renewal is for the same key. So whatever revokes them
// also ends their renewal.
func (s *Service) openLogin(ctx context.Context, c Call) (answer routes.SignOnAnswer, err error) {
	who, err := s.provider.pollDevice(ctx, c.Code)
	if errors.Is(err, errPending) || errors.Is(err, errSlowDown) {
		return routes.SignOnAnswer{Wait: true, Slower: errors.Is(err, errSlowDown)}, nil
	}
	if err != nil {
		return answer, err
	}
	m, tenants, err := s.choose(who, c.Tenant)
	if m == nil {
		return routes.SignOnAnswer{Tenants: tenants}, err
	}
	ends := after(s.provider.LoginLifetime)
	if who.refreshToken == "" {
		ends = signing.Sooner(ends, after(s.provider.CredentialsLifetime))
	}
	err = s.admit(ctx, c, who, m, c.User, func(store token.Store, grant token.Grant) error {
		grant.Expires = ends
		return store.AddCredentials(ctx, c.User, grant, func(_ *api.Tenant, m *api.Member) (err error) {
			answer.Login, err = s.sign(c, who, m, ends)
			return err
		})
	})
	return answer, err
}

// renewLogin needs both that the login still works, and that the provider still
// gives the same person the member's address or group.
func (s *Service) renewLogin(ctx context.Context, c Call) (answer routes.SignOnAnswer, err error) {
	login, m := s.store(member.Caller{}).Session(c.User)
	if m == nil {
		return answer, refusal(events.CodeUnauthorized, "login %s has expired or been revoked, or its member removed", c.User)
	}
	who, err := s.provider.refresh(ctx, c.Token)
	if err != nil {
		return answer, err
	}
	if login.Note != noteOf(who) || !slices.ContainsFunc(termsOf(m), func(term string) bool { return slices.Contains(who.terms(), term) }) {
		return answer, refusal(events.CodeForbidden, "%s no longer has the address or the group of login %s", who, c.User)
	}
	answer.Login, err = s.sign(c, who, m, login.Expires)
	return answer, err
}

func (s *Service) sign(c Call, who person, m *api.Member, ends time.Time) (*routes.SignOnLogin, error) {
	keys, err := account.KeysOf(s.env.Config.NATS)
	if err != nil {
		return nil, err
	}
	tenant := member.Directory{Log: s.env.Log}.Tenant(m.Metadata.Tenant)
	if tenant == nil {
		return nil, refusal(events.CodeForbidden, "tenant %s has been deleted", m.Metadata.Tenant)
	}
	var authority []byte
	if file := s.env.Config.NATS.CAFile; file != "" {
		if authority, err = os.ReadFile(file); err != nil {
			return nil, err
		}
	}
	login := &routes.SignOnLogin{
		Person: who.String(), Tenant: m.Metadata.Tenant, Member: m.Metadata.Name, Role: string(m.Spec.Role),
		URL: s.natsURL(c.Host), CA: certificatesIn(authority), RefreshToken: who.refreshToken, Ends: ends,
	}
	login.JWT, err = keys.Sign(tenant, m, signing.Grant{User: c.User, Expires: signing.Sooner(ends, after(s.provider.CredentialsLifetime))})
	return login, err
}

// certificatesIn leaves out a private key that shares their file.
func certificatesIn(file []byte) (certificates string) {
	for block, rest := pem.Decode(bytes.TrimPrefix(file, []byte("\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates += string(pem.EncodeToMemory(block))
		}
	}
	return certificates
}

// natsURL takes an embedded server that listens everywhere to be where the HTTP API is.
func (s *Service) natsURL(httpHost string) string {
	n := s.env.Config.NATS
	if s.provider.NATSURL != "" || !n.Embedded() {
		return cmp.Or(s.provider.NATSURL, strings.Join(n.URLs, ","))
	}
	host, _, _ := net.SplitHostPort(n.Listen) // validated with the configuration
	// The configuration may leave the port to chance.
	own, _ := url.Parse(s.env.NATS.Opts.Servers[0]) // the connection was made with it
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = (&url.URL{Host: httpHost}).Hostname()
	}
	scheme := "nats://"
	if n.TLSCertFile != "" {
		scheme = "tls://"
	}
	return scheme + net.JoinHostPort(host, own.Port())
}

func after(lifetime api.Duration) time.Time { return time.Now().Add(time.Duration(lifetime)).UTC() }
