package config_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAKeyThatWouldHaveNoEffectIsRefusedByName(t *testing.T) {
	for text, want := range map[string]string{
		"nats: {urls: ['nats://127.0.0.1:1'], listen: '127.0.0.1:2'}": "nats.listen: is for the embedded server",
		"api: {http: {tlsCertFile: a, tlsKeyFile: b}}":                "api.http.tlsCertFile: has no use",
		"nats: {urls: ['nats://127.0.0.1:1'], storeDir: /data}":       "nats.storeDir: is for the embedded server",
		"kubernetes: {kubeconfigFile: a}":                             "kubernetes: kubeconfigFile",
		"jobs: {settings: {url: 'https://awx.example'}}":              "jobs.driver: is needed",
		"jobs: {templates: {create-subnet: Add VLAN}}":                "jobs.driver: is needed",
		"janitor: {expected: {Ready: 1h}}":                            `janitor.expected: no step shows the reason "Ready"`,
		"janitor: {expected: {Wipeing: 1h}}":                          `janitor.expected: no step shows the reason "Wipeing"`,
	} {
		_, err := load(t, t.TempDir(), text)
		require.ErrorContains(t, err, want)
	}
	_, err := load(t, t.TempDir(), "jobs: {}\njanitor: {expected: {Wiping: 1h, Detaching: 1m, SubnetNotReady: 1m, JobTimedOut: 1m, default: 1h}}")
	require.NoError(t, err)
}
