//go:build real

package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/testkit/eventcheck"
	"github.com/metalbus/metalbus/test/site"
)

func TestCurlAloneDoesTheWholeLifeCycleAsTheManualSays(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/http.md")
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(page), 2)
	d := site.SpawnDev(t, t.TempDir(), "--instant", "--no-packets", "--hosts", "1")
	sh := func(script string) string {
		output, err := site.Command(t, "sh", "-ec", script).CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	assert.Contains(t, sh(regexp.MustCompile(`curl .*`).FindString(d.Output())), `"items":[]`)
	assert.Contains(t, d.Output(), d.Operator.HTTPURL+"/#token="+d.Operator.Token)

	login := "URL=" + d.Tenant.HTTPURL + " TOKEN=" + d.Tenant.Token + "\n"
	stream := site.Spawn(t, "sh", "-c", login+"exec "+blocks[1][1])
	output := sh(login + blocks[0][1])
	assert.Regexp(t, `(?s)"items":\[\{.*"name":"web-1".*io.metalbus.request.accepted.*"deletion"`, output)
	require.Eventually(t, func() bool {
		_, last, found := strings.Cut(stream.Output(), "io.metalbus.instance.deleted")
		return found && strings.HasSuffix(last, "\n\n")
	}, site.Patience, 10*time.Millisecond)
	assert.Regexp(t, `(?s)instance\.created.*instance\.ready.*instance\.powered-off.*instance\.wiped.*instance\.deleted`, stream.Output())
	for _, data := range regexp.MustCompile(`(?m)^data: (.*)$`).FindAllStringSubmatch(stream.Output(), -1) {
		assert.NoError(t, eventcheck.Event([]byte(data[1])))
	}
}
