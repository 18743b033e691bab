package ironicapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

// fault is a refusal in Ironic's words.
type fault struct {
	status int
	text   string
	// plain marks those that come from the web framework, in another form.
	plain bool
}

func (f *fault) Error() string { return f.text }

func refuse(status int, format string, args ...any) error {
	return &fault{status: status, text: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error { return refuse(http.StatusBadRequest, format, args...) }

func conflict(format string, args ...any) error { return refuse(http.StatusConflict, format, args...) }

var errNotAcceptable = refuse(http.StatusNotAcceptable, "Request not acceptable.")

func wrongState(action string, n *row) error {
	return invalid(`The requested action "%s" can not be performed on node "%s" while it is in state "%s".`, action, n.uuid(), n.state())
}

func protected(n *row) error {
	return refuse(http.StatusForbidden, "Node %s is protected and cannot be undeployed, rebuilt or deleted", n.uuid())
}

func associated(n *row) error {
	return conflict("Node %s is associated with instance %s.", n.uuid(), n.Fields.text("instance_uuid"))
}

func checkUnlocked(n *row) error {
	if host := n.Fields.text("reservation"); host != "" {
		return conflict("Node %s is locked by host %s, please retry after the current operation is completed.", n.uuid(), host)
	}
	return nil
}

// replyError writes Ironic's error body, which is JSON inside a JSON string.
func replyError(w http.ResponseWriter, err error) {
	f, ok := errors.AsType[*fault](err)
	if !ok {
		f = &fault{status: http.StatusInternalServerError, text: err.Error()}
	}
	inner := record{"faultcode": "Client", "faultstring": f.text, "debuginfo": nil}
	if f.status >= http.StatusInternalServerError {
		inner["faultcode"] = "Server"
	}
	if f.plain {
		inner = record{"code": f.status, "title": http.StatusText(f.status), "description": f.text}
	}
	text, _ := json.Marshal(inner)
	reply(w, f.status, record{"error_message": string(text)})
}
