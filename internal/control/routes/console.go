package routes

import (
	"net/http"

	"github.com/metalbus/metalbus/pkg/api"
)

// The operations on an instance's serial console.
const (
	Console      Operation = "console"
	ConsoleInput Operation = "consoleInput"
	ConsoleLog   Operation = "consoleLog"
)

// ConsolePath is where an instance's serial console is.
func ConsolePath(tenant, name string) string {
	return TenantPath(tenant) + "/instances/" + name + "/console"
}

func ofConsole() []Route {
	path, kind := ConsolePath("{tenant}", "{name}"), api.KindOf(&api.Instance{})
	return []Route{
		{ID: "useConsole", Method: http.MethodPost, Path: path, Operation: Console, Audience: Tenant, Role: api.RoleViewer, Kind: kind,
			Summary: "Open a session on the serial console, wait for its output, or close it"},
		{ID: "typeOnConsole", Method: http.MethodPost, Path: path + "/input", Operation: ConsoleInput, Audience: Tenant, Kind: kind,
			Summary: "Type in a session on the serial console"},
		{ID: "getConsoleLog", Method: http.MethodGet, Path: path + "/log", Operation: ConsoleLog, Audience: Tenant, Kind: kind,
			Summary: "Read what is kept of the serial console's output"},
	}
}
