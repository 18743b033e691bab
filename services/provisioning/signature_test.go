package provisioning

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestSignatureThatANewWordHasOvertakenRaisesNoDoubt(t *testing.T) {
	p := &provisioner{Env: service.Env{Log: logtest.New(t).Log}}
	require.NoError(t, p.newSignature(t.Context(), nil))
	first := backend.Host{Signature: p.signature().String()}
	accepted := backend.Host{Signature: signature{Installation: p.Log.ID(), Serial: 40, Word: "COPY"}.String()}
	require.NoError(t, p.newSignature(t.Context(), []backend.Host{accepted}))
	assert.NoError(t, p.checkSignatures(t.Context(), first, accepted, backend.Host{Signature: "garbled"}))
}

func TestSigningThatFailsForLongIsAFinding(t *testing.T) {
	s := &signer{}
	s.behind.Store(new(time.Now().Add(time.Hour)))
	assert.Empty(t, s.findings())
	s.behind.Store(new(time.Now().Add(-time.Hour)))
	assert.Len(t, s.findings(), 1)
}

// hostList is a back end that answers only with its hosts.
type hostList struct {
	backend.Driver
	hosts []backend.Host
}

func (l *hostList) List(context.Context) ([]backend.Host, error) { return l.hosts, nil }

func (*hostList) Interfaces(context.Context) (map[string][]api.Interface, error) {
	return nil, errors.New("no answer")
}

func TestStartKnowsTheSignedHostBeforeItMaySignAny(t *testing.T) {
	log, list := logtest.New(t).Log, &hostList{}
	logtest.Create(t, log, api.Fleet, "signed", &api.Host{Status: api.HostStatus{ExternalID: "node"}})
	s := newProvisioner(t.Context(), service.Env{Log: log, Config: config.Default(), Hosts: list}).surveyor
	s.signer = &signer{provisioner: s.provisioner}
	require.NoError(t, s.newSignature(t.Context(), nil))
	list.hosts = []backend.Host{{ID: "node", Signature: s.signature().String()}}
	_, err := s.survey(t.Context(), func() { assert.Equal(t, new("signed"), s.signer.bearer.Load()) })
	assert.ErrorContains(t, err, "no answer")
}
