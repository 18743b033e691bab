package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMetricsLeaveLoopbackOnlyWhenToldTo(t *testing.T) {
	for _, good := range []HTTP{{}, {Listen: "127.0.0.1:0"}, {Listen: "[::1]:9090"}, {Listen: ":9090", Public: true}} {
		assert.NoError(t, good.validate())
	}
	assert.ErrorContains(t, HTTP{Listen: ":9090"}.validate(), "http.public")
	assert.ErrorContains(t, HTTP{Listen: "9090"}.validate(), "an address and a port")
}
