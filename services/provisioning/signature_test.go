package provisioning

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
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
