package tenants

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

func TestConsoleSessionIsOneMembersBoundedAuditedAndEndsWithTheMember(t *testing.T) {
	t.Parallel()
	s := site.Start(t, dev.Options{Hosts: 1, Consoles: true})
	s.Up(site.Instance("web"))
	editor, viewer := hire(t, s, dev.Tenant, "kim", api.RoleEditor), hire(t, s, dev.Tenant, "lee", api.RoleViewer)
	const open, typeIn = "POST /v1/tenants/demo/instances/web/console", "POST /v1/tenants/demo/instances/web/console/input"
	ask := func(c colleague, query events.Query, call events.ConsoleCall) (events.Console, error) {
		return c.nats.Client.Console(s.Ctx(), query, "web", call)
	}

	var watching events.Console
	for range 16 {
		watching = decode[events.Console](t, viewer.http.must(http.StatusOK, open, "").body)
	}
	viewer.http.must(http.StatusTooManyRequests, open, "")
	viewer.http.must(http.StatusForbidden, typeIn, `{"session": "`+watching.Session+`", "input": "reboot\r"}`)
	editor.http.must(http.StatusConflict, typeIn, `{"session": "`+watching.Session+`", "input": "reboot\r"}`)
	viewer.http.must(http.StatusBadRequest, open, `{"session": "`+watching.Session+`", "input": "reboot\r"}`)

	opened, err := ask(editor, events.QueryConsole, events.ConsoleCall{})
	require.NoError(t, err)
	_, err = ask(editor, events.QueryConsoleInput, events.ConsoleCall{Session: opened.Session, Input: string(make([]byte, events.MaxConsoleInput+1))})
	assert.True(t, client.HasCode(err, events.CodeInvalid), err)
	_, err = ask(editor, events.QueryConsoleInput, events.ConsoleCall{Session: opened.Session, Input: "hunter2"})
	require.NoError(t, err)

	s.Down(editor.Member)
	var trail []string
	require.Eventually(t, func() bool {
		trail = nil
		for entry, err := range s.Client.Audit(s.Ctx(), events.AuditFilter{Kind: "instance", Member: "demo/kim"}) {
			assert.NoError(t, err)
			trail = append(trail, entry.Type+" "+entry.Host+" "+entry.Message)
		}
		return len(trail) == 2
	}, site.Patience, 100*time.Millisecond)
	assert.Equal(t, events.AuditConsoleOpened+" host-1 ", trail[0])
	assert.Regexp(t, "^"+events.AuditConsoleClosed+` host-1 its member was removed after \w+, with 7 bytes typed$`, trail[1])
}
