package ironic

import (
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/stretchr/testify/assert"
)

func TestIronicBeyondLoopbackNeedsALoginAndTLS(t *testing.T) {
	user := gophercloud.AuthOptions{Username: "metalbus"}
	assert.Empty(t, (&session{endpoint: "http://127.0.0.1:6385/v1/"}).exposure())
	assert.Empty(t, (&session{endpoint: "https://ironic.example/v1/", auth: user}).exposure())
	assert.Contains(t, (&session{endpoint: "https://ironic.example/v1/"}).exposure()[0].Problem, "without authentication")
	assert.Contains(t, (&session{endpoint: "http://ironic.example/v1/", auth: user}).exposure()[0].Problem, "unencrypted")
}
