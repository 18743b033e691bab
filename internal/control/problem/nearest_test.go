package problem

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyACloseWordIsSuggested(t *testing.T) {
	known := []string{"name", "image", "hostType", "sshKeys", "userData", "userDataDigest", "ipv4CIDR", "dhcp", "rescue"}
	for text, want := range map[string]string{
		"nmae": "name", "imge": "image", "HOSTTYPE": "hostType", "ssh_key": "sshKeys", "user-data": "userData", "cidr": "ipv4CIDR", "type": "hostType",
		"replicas": "", "flavor": "", "size": "", "x": "", "": "", "user data": "",
	} {
		assert.Equal(t, want, Nearest(text, known), text)
	}
	assert.Equal(t, "there are: name, image", Hint("flavor", known[:2]))
}
