package config_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/pkg/api"
)

func load(t *testing.T, dir, text string) (*config.Config, error) {
	path := filepath.Join(dir, "metalbus.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return config.Load(path)
}

func TestFileMeansTheSameHoweverItIsSaved(t *testing.T) {
	const text = "retention: 48h\nnetworkManagers:\n- name: flat\n  description: Büro\n"
	dir := t.TempDir()
	want, err := load(t, dir, text)
	require.NoError(t, err)
	require.Equal(t, api.Duration(48*time.Hour), want.Retention)
	require.Equal(t, config.Default().Health, want.Health)

	utf16 := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		return encoded
	}
	for name, saved := range map[string]string{
		"CRLF":            strings.ReplaceAll("---\n"+text+"---\n", "\n", "\r\n"),
		"BOM":             "\ufeff" + text,
		"UTF-16LE":        utf16(unicode.LittleEndian),
		"UTF-16BE":        utf16(unicode.BigEndian),
		"blank documents": "# a comment\n---\n---\n" + text + "---\n",
		"empty sections":  text + "health:\nnats:\n",
		"JSON":            "{\n\t\"retention\": \"48h\",\n\t\"networkManagers\": [{\"name\": \"flat\", \"description\": \"B\\u00fcro\"}]\n}",
	} {
		got, err := load(t, dir, saved)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestErrorNamesTheFieldAndNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"nats: {replica: 3}":                              `unknown field "nats.replica"`,
		"Retention: 1h":                                   `unknown field "Retention"`,
		"retention: 1h\nretention: 2h":                    `"retention" already set`,
		"health: {interval: soon}":                        "health.interval: must be a duration",
		"health: {interval: 5}":                           "health.interval: must be a duration",
		"health: {interval: 0s}":                          "health.interval: must be more than 0",
		"provisioning: {maxDeploys: many}":                "provisioning.maxDeploys: must be a whole number",
		"networkManagers: [{name: a}, {name: 7}]":         "networkManagers[1].name: must be text",
		"networkManagers: {name: a}":                      "networkManagers: must be a list",
		"api: {defaultNetwork: 10.1.0.0/16}":              "api.defaultSubnet: must be a range inside",
		"api: {defaultNetwork: ten}":                      "api.defaultNetwork: ",
		"nats: [a]":                                       "nats: must be a mapping",
		"nats: {listen: nowhere}":                         "nats.listen",
		"nats: {replicas: 3}":                             "nats.replicas: the embedded server",
		"nats: {leaseTTL: 1ms}":                           "nats.leaseTTL",
		"nats: {urls: ['http://u:hunter2@127.0.0.1']}":    "nats.urls[0]: must be a URL",
		"nats: {urls: ['nats://nats.example:4222']}":      "nats.urls[0]: a server without accounts must be on loopback",
		"retention: 1h\n---\nretention: 2h":               "more than one document",
		"just text":                                       "must be a mapping",
		"a: [":                                            "line 1",
		"# " + strings.Repeat("a long comment ", 100_000): "larger than 1 MiB",
	} {
		_, err := load(t, t.TempDir(), text)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestPathsAreRelativeToTheFile(t *testing.T) {
	dir := t.TempDir()
	c, err := load(t, dir, "networkManagers: [{name: flat, settings: {leaseFile: leases, caFile: /ca, name: x, size: 9007199254740993}}]")
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(dir, "store"), c.NATS.StoreDir)
	assert.Equal(t, filepath.Join(dir, "metalbus.key"), c.NATS.KeyFile)
	var settings struct {
		LeaseFile, CAFile, Name string
		Size                    int64
	}
	require.NoError(t, json.Unmarshal(c.NetworkManagers[0].Settings, &settings))
	assert.Equal(t, []any{filepath.Join(dir, "leases"), "/ca", "x", int64(9007199254740993)},
		[]any{settings.LeaseFile, settings.CAFile, settings.Name, settings.Size})
}

func TestLeaseOutlastsAnElectionInACluster(t *testing.T) {
	assert.Equal(t, 5*time.Second, config.NATS{Replicas: 1}.Lease())
	assert.Equal(t, 15*time.Second, config.NATS{Replicas: 3}.Lease())
	assert.Equal(t, time.Minute, config.NATS{Replicas: 3, LeaseTTL: api.Duration(time.Minute)}.Lease())
}
