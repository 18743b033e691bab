package config_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/config"
)

func TestListeningBeyondLoopbackNeedsAccountsAndTLS(t *testing.T) {
	for _, listen := range []string{":4222", "0.0.0.0:4222", "[::]:4222", "192.0.2.1:4222", "localhost.example:4222"} {
		assert.ErrorContains(t, config.NATS{Listen: listen, Plaintext: true}.CheckListener(), "needs authentication", listen)
		_, err := load(t, t.TempDir(), "nats: {listen: '"+listen+"'}")
		assert.ErrorContains(t, err, "needs TLS", listen)
	}
	for _, keys := range []string{
		"listen: '127.0.0.2:1'", "listen: '[::1]:1'", "listen: 'localhost:1'", "listen: ':1', plaintext: true", "listen: ':1', tlsCertFile: a, tlsKeyFile: b",
	} {
		_, err := load(t, t.TempDir(), "nats: {"+keys+"}")
		assert.NoError(t, err, keys)
	}
}

func TestOutsideServerBeyondLoopbackNeedsTLSUnlessDeclined(t *testing.T) {
	for keys, want := range map[string]bool{
		"urls: ['nats://127.0.0.1:1']":                          false,
		"urls: ['nats://127.0.0.1:1', 'nats://nats.example:1']": true,
		"urls: ['nats://nats.example:1'], plaintext: true":      false,
	} {
		c, err := load(t, t.TempDir(), "nats: {keyEnv: KEY, "+keys+"}")
		require.NoError(t, err)
		assert.Equal(t, want, c.NATS.NeedsTLS(), keys)
	}
}

func TestSecretIsRefusedInTheFileItself(t *testing.T) {
	for text, want := range map[string]string{
		"nats: {urls: ['nats://u:hunter2@127.0.0.1:1']}":         "nats.urls[0]: must hold no credentials",
		"nats: {password: hunter2}":                              `unknown field "nats.password"`,
		"api: {imagePrefixes: ['https://u:hunter2@a.example/']}": "api.imagePrefixes[0]",
	} {
		_, err := load(t, t.TempDir(), text)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
