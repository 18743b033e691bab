package ironic

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
)

// What a refusal can mean, beside the errors of the package backend.
var (
	errNoNode    = errors.New("no such node")
	errUIDInUse  = errors.New("another node has this instance_uuid")
	errTooOld    = errors.New("the API is too old")
	errForbidden = errors.New("the user lacks the right")
	errHopeless  = errors.New("the request can never succeed")
)

// meanings tells refusals apart. Often only the text does. The first match counts.
var meanings = []struct {
	status  int
	text    *regexp.Regexp
	meaning error
}{
	{http.StatusNotFound, regexp.MustCompile(`^Node \S+ could not be found`), errNoNode},
	{http.StatusForbidden, regexp.MustCompile(`is protected`), nil},
	{http.StatusForbidden, regexp.MustCompile(``), errForbidden},
	{http.StatusNotAcceptable, regexp.MustCompile(``), errTooOld},
	{http.StatusConflict, regexp.MustCompile(`is locked by|state transition is in progress|while it is in state`), backend.ErrBusy},
	{http.StatusConflict, regexp.MustCompile(`is already associated with a node`), errUIDInUse},
	{http.StatusConflict, regexp.MustCompile(`is associated with instance`), backend.ErrNotOurs},
	{http.StatusConflict, regexp.MustCompile(`retired`), errHopeless},
	// The node has moved on since it was read.
	{http.StatusBadRequest, regexp.MustCompile(`while it is in state`), backend.ErrBusy},
	{http.StatusBadRequest, regexp.MustCompile(`in maintenance mode`), backend.ErrMaintenance},
	// The node's conductor is down, and may come back.
	{http.StatusBadRequest, regexp.MustCompile(`No valid host was found`), nil},
	{http.StatusBadRequest, regexp.MustCompile(`.`), errHopeless},
	{http.StatusRequestEntityTooLarge, regexp.MustCompile(``), errHopeless},
	{http.StatusInternalServerError, regexp.MustCompile(`(?i)image.(href|source)|^Failed to (validate|rescue)`), errHopeless},
}

// refusal is an answer with an unexpected status.
type refusal struct {
	status  int
	text    string
	meaning error
}

func (r *refusal) Error() string { return fmt.Sprintf("%d %s", r.status, r.text) }
func (r *refusal) Unwrap() error { return r.meaning }

// quotesDrive matches a refusal that may repeat a part of the config drive.
var quotesDrive = regexp.MustCompile(`(?i)config.?drive|(user|meta|network)_data`)

// explain replaces gophercloud's error, which holds the whole body of the answer.
func explain(err error, version string) error {
	var answer gophercloud.ErrUnexpectedResponseCode
	var afterLogIn *gophercloud.ErrErrorAfterReauthentication
	if errors.As(err, &afterLogIn) {
		err = afterLogIn.ErrOriginal
	}
	if !errors.As(err, &answer) {
		return err
	}
	r := &refusal{status: answer.Actual, text: faultText(answer.Body)}
	for _, m := range meanings {
		if m.status == r.status && m.text.MatchString(r.text) {
			r.meaning = m.meaning
			break
		}
	}
	if quotesDrive.MatchString(r.text) {
		r.text = "the config drive was refused; Ironic's words are left out, because they may quote it"
	}
	r.text = shorten(cmp.Or(r.text, http.StatusText(r.status)))
	switch r.status {
	case http.StatusNotAcceptable:
		r.text += " (this call needs Ironic's API " + version + ")"
	case http.StatusUnauthorized:
		r.text += " (check the credentials in the back end's settings)"
	}
	return r
}

// faultText reads Ironic's three forms of error. Any other body, such as a
// proxy's page, might echo the request and gives nothing.
func faultText(body []byte) string {
	var outer struct {
		Wrapped string `json:"error_message"`
		Error   struct{ Message string }
	}
	var inner struct{ Faultstring, Description string }
	if json.Unmarshal(body, &outer) != nil || outer.Wrapped != "" && json.Unmarshal([]byte(outer.Wrapped), &inner) != nil {
		return ""
	}
	return cmp.Or(inner.Faultstring, inner.Description, outer.Error.Message)
}

// unlessBusy drops the error of a passing lock, which only means "not yet".
func unlessBusy(err error) error {
	if errors.Is(err, backend.ErrBusy) {
		return nil
	}
	return err
}

// unlessAbsent drops the error of a read that this Ironic, node or user cannot have.
func unlessAbsent(err error) error {
	r, ok := errors.AsType[*refusal](err)
	if ok && slices.Contains([]int{http.StatusForbidden, http.StatusNotFound, http.StatusNotAcceptable}, r.status) {
		return nil
	}
	return err
}
