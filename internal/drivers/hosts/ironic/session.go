package ironic

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/httpbasic"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/noauth"
	"github.com/gophercloud/gophercloud/v2/openstack/config"
	"golang.org/x/sync/semaphore"

	"github.com/metalbus/metalbus/internal/config/secretfile"
	"github.com/metalbus/metalbus/internal/control/lease"
)

// session holds the credentials, and logs in when it is first used.
type session struct {
	endpoint string
	http     http.Client
	// auth is for Keystone if it has an identity endpoint, and else for HTTP basic.
	auth    gophercloud.AuthOptions
	catalog gophercloud.EndpointOpts

	turn   *semaphore.Weighted
	client *gophercloud.ServiceClient
}

func newSession(settings Settings) (*session, error) {
	s := &session{turn: semaphore.NewWeighted(1)}
	trust := &tls.Config{}
	var err error
	switch {
	case settings.Cloud != "":
		trust, err = s.readCloud(&settings)
	case settings.Username != "":
		s.auth.Username = settings.Username
		s.auth.Password, err = secretfile.Read("password", settings.PasswordFile, settings.PasswordEnv)
	}
	if err != nil {
		return nil, err
	}
	if settings.URL != "" {
		s.endpoint = strings.TrimSuffix(strings.TrimRight(settings.URL, "/"), "/v1") + "/v1/"
	}
	if settings.CAFile != "" && strings.HasPrefix(s.endpoint, "http:") && s.auth.IdentityEndpoint == "" {
		return nil, errors.New("caFile: has no use without https in url")
	}
	if settings.CAFile != "" {
		if trust.RootCAs, err = secretfile.CA(settings.CAFile); err != nil {
			return nil, err
		}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = trust
	transport.MaxConnsPerHost = cmp.Or(settings.MaxConnections, defaultConnections)
	transport.MaxIdleConnsPerHost = transport.MaxConnsPerHost
	s.http = http.Client{
		Transport:     lease.Guard(transport),
		Timeout:       cmp.Or(time.Duration(settings.Timeout), defaultTimeout),
		CheckRedirect: checkRedirect,
	}
	return s, nil
}

// checkRedirect keeps credentials on their host, and a write from turning into
// a read that seems to succeed.
func checkRedirect(next *http.Request, via []*http.Request) error {
	first := via[0]
	if first.Method != http.MethodGet || next.URL.Host != first.URL.Host || next.URL.Scheme != first.URL.Scheme || len(via) > 3 {
		return http.ErrUseLastResponse
	}
	return nil
}

// at returns a client that speaks the microversion.
func (s *session) at(ctx context.Context, version string) (*gophercloud.ServiceClient, error) {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.turn.Release(1)
	if s.client == nil {
		client, err := s.logIn(ctx)
		if err != nil {
			return nil, fmt.Errorf("log in: %w", err)
		}
		s.client = client
	}
	client := *s.client
	client.Microversion = version
	return &client, nil
}

func (s *session) logIn(ctx context.Context) (client *gophercloud.ServiceClient, err error) {
	switch {
	case s.auth.IdentityEndpoint != "":
		return s.logInToKeystone(ctx)
	case s.auth.Username != "":
		client, err = httpbasic.NewBareMetalHTTPBasic(httpbasic.EndpointOpts{
			IronicEndpoint: s.endpoint, IronicUser: s.auth.Username, IronicUserPassword: s.auth.Password,
		})
	default:
		client, err = noauth.NewBareMetalNoAuth(noauth.EndpointOpts{IronicEndpoint: s.endpoint})
	}
	if err == nil {
		client.HTTPClient = s.http
	}
	return client, err
}

func (s *session) logInToKeystone(ctx context.Context) (*gophercloud.ServiceClient, error) {
	provider, err := config.NewProviderClient(ctx, s.auth, config.WithHTTPClient(s.http))
	if err != nil {
		return nil, err
	}
	if s.endpoint != "" {
		return &gophercloud.ServiceClient{ProviderClient: provider, Endpoint: s.endpoint, Type: "baremetal"}, nil
	}
	return openstack.NewBareMetalV1(provider, s.catalog)
}
