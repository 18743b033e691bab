package urlprefix_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/config/urlprefix"
)

var prefixes = []string{"https://Images.example/public/", "http://mirror.example", "http://[2001:db8::1]:8080/os", "oci://kit.example/os/debian"}

func TestURLUnderAPrefixIsAllowed(t *testing.T) {
	for _, text := range []string{
		"https://images.example/public/a.qcow2", "https://IMAGES.example:443/public/b/a..b%20c.raw?sig=a%2Fb",
		"http://mirror.example/a", "http://mirror.example:80", "http://[2001:DB8::1]:8080/os/a",
		"oci://kit.example/os/debian:13", "oci://kit.example/os/debian@sha256:ab",
	} {
		assert.True(t, urlprefix.Allows(prefixes, text), text)
	}
}

func TestNoSpellingLeavesAPrefix(t *testing.T) {
	for _, text := range []string{
		"", "/public/a", "https:images.example/public/a", "http://images.example/public/a", "https://images.example:8443/public/a",
		"http://mirror.example.other.example/a", "http://mirror.examples/a", "http://mirror.example:8080/a", "http://mirror.example./a",
		"http://mirror.example@other.example/a", "http://mirror.example:80@other.example/a", "http://u@mirror.example/a",
		`http://mirror.example\@other.example/a`, "http://mirror.example#@other.example/a", "oci://\u212Ait.example/os/debian", "oci://%E2%84%AAit.example/os/debian",
		"https://images.example/Public/a", "https://images.example/public-not/a", "https://images.example/?/public/a", "https://images.example//public/a",
		"https://images.example/public/../a", "https://images.example/public/..", "https://images.example/public/%2e%2E/a",
		"https://images.example/public/.%2e/a", "https://images.example/public/..%2fa", "https://images.example/public%2Fa",
		"https://images.example/public/%252e%252e/a", `https://images.example/public/..\a`, "https://images.example/public/..%5ca",
		"https://images.example/public/..;/a", "https://images.example/public/..%20/a", "https://images.example/public/%c0%ae%c0%ae/a",
		"https://images.example/public/.\t./a", "https://images.example/public/..%00/a", "https://images.example/public/..%3f",
		"http://[2001:db8::1]:8080/os:1", "oci://kit.example/os/debian-private:13",
	} {
		assert.False(t, urlprefix.Allows(prefixes, text), text)
	}
}

func TestPrefixIsAPlainURL(t *testing.T) {
	for _, prefix := range prefixes {
		assert.NoError(t, urlprefix.Check(prefix))
	}
	for _, prefix := range []string{"", "images.example", "https://", "ftp://a/", "https://*.example/", "https://a/?b", "https://u:p@a/", "https://a/../"} {
		assert.Error(t, urlprefix.Check(prefix), prefix)
	}
}

func TestNoPrefixAllowsNothingAndAStarAllowsAll(t *testing.T) {
	const text = "http://bmc.example/a/../b"
	assert.False(t, urlprefix.Allows(nil, text))
	assert.True(t, urlprefix.Allows([]string{prefixes[0], urlprefix.Any}, text))
	assert.NoError(t, urlprefix.Check(urlprefix.Any))
}
