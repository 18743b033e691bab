package netristest

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

type object = map[string]any

type ref struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
}

// loose is a number that may be written as a string.
type loose int

func (n *loose) UnmarshalJSON(text []byte) error {
	return json.Unmarshal(bytes.Trim(text, `"`), (*int)(n))
}

func labelled(value string) object { return object{"label": strings.ToUpper(value), "value": value} }

// call is one request, and created the answer to one that made something.
type (
	call struct {
		*http.Request
		body []byte
	}
	created int
	handler func(call) (any, error)
)

var errNotFound = errors.New("not found")

func (r call) id() int {
	id, _ := strconv.Atoi(r.PathValue("id"))
	return id
}

// query gives 0 for a parameter that is absent.
func (r call) query(key string) int {
	n, _ := strconv.Atoi(r.URL.Query().Get(key))
	return n
}

// decode refuses fields that no known client sends.
func (r call) decode(into any) error {
	if r.Header.Get("Content-Type") != "application/json" {
		return errors.New("the body is not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(r.body))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

func (c *Controller) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, h := range map[string]handler{
		"GET /api/auth":     func(call) (any, error) { return object{"login": User}, nil },
		"GET /api/v2/sites": c.listSites, "GET /api/v2/hw": c.listServers, "GET /api/v2/ports": c.listPorts,
		"GET /api/v2/vpc": c.listVPCs, "POST /api/v2/vpc": c.createVPC, "DELETE /api/v2/vpc/{id}": c.deleteVPC,
		"GET /api/v2/ipam": c.listAllocations, "POST /api/v2/ipam/allocation": c.createAllocation, "DELETE /api/v2/ipam/allocation/{id}": c.deleteAllocation,
		"GET /api/v2/ipam/subnets": c.listSubnets, "POST /api/v2/ipam/subnet": c.createSubnet, "DELETE /api/v2/ipam/subnet/{id}": c.deleteSubnet,
		"GET /api/v2/ipam/hosts/{id}": c.listHosts,
		"GET /api/v2/dhcp-option-set": c.listOptions, "POST /api/v2/dhcp-option-set": c.putOptions,
		"PUT /api/v2/dhcp-option-set/{id}": c.putOptions, "DELETE /api/v2/dhcp-option-set/{id}": c.deleteOptions,
		"GET /api/v2/vnet": c.listVNets, "POST /api/v2/vnet": c.createVNet,
		"GET /api/v2/vnet/{id}": c.getVNet, "PUT /api/v2/vnet/{id}": c.putVNet, "DELETE /api/v2/vnet/{id}": c.deleteVNet,
		"GET /api/v2/nat": c.listNAT, "POST /api/v2/nat": c.putNAT, "PUT /api/v2/nat/{id}": c.putNAT, "DELETE /api/v2/nat/{id}": c.deleteNAT,
		"GET /api/acl": c.listACLs, "POST /api/acl": c.putACL, "PUT /api/acl": c.putACL, "DELETE /api/acl": c.deleteACLs,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { c.serve(w, r, h) })
	}
	mux.HandleFunc("POST /api/auth", c.login)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		unlock := c.lock()
		c.requests = append(c.requests, r.Method+" "+r.URL.RequestURI())
		intercept := c.intercept
		unlock()
		if intercept == nil || !intercept(w, r) {
			mux.ServeHTTP(w, r)
		}
	})
}

func (c *Controller) login(w http.ResponseWriter, r *http.Request) {
	var as struct {
		User, Password string
		Scheme         int `json:"auth_scheme_id"`
	}
	if json.NewDecoder(r.Body).Decode(&as) != nil || as.User != User || as.Password != Password || as.Scheme != 1 {
		answer(w, http.StatusUnauthorized, nil, errors.New("authentication failed"))
		return
	}
	defer c.lock()()
	session := "s%3A" + rand.Text()
	c.sessions[session] = true
	http.SetCookie(w, &http.Cookie{Name: "connect.sid", Value: session, Path: "/", HttpOnly: true})
	answer(w, http.StatusOK, object{"login": User}, nil)
}

func (c *Controller) serve(w http.ResponseWriter, r *http.Request, h handler) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	defer c.lock()()
	q := c.quirks
	if cookie, err := r.Cookie("connect.sid"); err != nil || !c.sessions[cookie.Value] {
		w.Header().Set("Location", "/login")
		answer(w, cmp.Or(q.ExpiredStatus, http.StatusUnauthorized), nil, errors.New("not logged in"))
		return
	}
	if r.Method == http.MethodGet {
		c.gets++
		if q.NotModified > 0 && c.gets%q.NotModified == 0 || r.Header.Get("If-None-Match")+r.Header.Get("If-Modified-Since") != "" {
			w.WriteHeader(http.StatusNotModified)
			return
		}
	}
	data, err := h(call{Request: r, body: body})
	id, isNew := data.(created)
	status := http.StatusOK
	switch {
	case errors.Is(err, errNotFound):
		status = http.StatusNotFound
	case err != nil && !q.QuietRefusals:
		status = http.StatusBadRequest
	case err == nil && q.BareIDs && r.Method == http.MethodDelete:
		w.WriteHeader(http.StatusNoContent)
		return
	case isNew && q.BareIDs:
		status = http.StatusCreated
	case isNew:
		data = object{"id": id}
	}
	if q.NumbersAsStrings {
		text, _ := json.Marshal(data) // Handlers give plain values.
		var plain any
		_ = json.Unmarshal(text, &plain)
		data = quoted(plain)
	}
	answer(w, status, data, err)
}

func quoted(value any) any {
	switch v := value.(type) {
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case []any:
		for i := range v {
			v[i] = quoted(v[i])
		}
	case object:
		for key := range v {
			v[key] = quoted(v[key])
		}
	}
	return value
}

func answer(w http.ResponseWriter, status int, data any, err error) {
	message := ""
	if err != nil {
		message = err.Error()
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(object{ // The client may have left.
		"isSuccess": err == nil, "message": message, "data": data,
		"errors": object{"name": "", "error": message}, "meta": object{"apiVersion": "2", "statusCode": status},
	})
}

// rows shows objects in the order of their ids, but for those that show gives nil for.
func rows[T any](all map[int]T, show func(int, T) object) []object {
	list := []object{}
	for _, id := range slices.Sorted(maps.Keys(all)) {
		if shown := show(id, all[id]); shown != nil {
			shown["id"] = id
			list = append(list, shown)
		}
	}
	return list
}

func some[T any](all map[int]T, is func(T) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(all)), is)
}

// save stores a new object, or replaces the one with that id, if there is no problem.
func save[T hasName](c *Controller, all map[int]T, id int, o T, problems ...error) (any, error) {
	if _, ok := all[id]; id != 0 && !ok {
		return nil, errNotFound
	}
	for other := range all {
		problems = append(problems, refuse(other != id && all[other].name() == o.name(), "the name %s is taken", o.name()))
	}
	if err := errors.Join(append(problems, refuse(o.name() == "", "name is required"))...); err != nil {
		return nil, err
	}
	if id != 0 {
		all[id] = o
		return nil, nil
	}
	id = c.newID()
	all[id] = o
	return created(id), nil
}

func drop[T any](all map[int]T, id int, inUse func(T) bool) (any, error) {
	o, ok := all[id]
	if !ok {
		return nil, errNotFound
	}
	if inUse != nil && inUse(o) {
		return nil, errors.New("it is in use")
	}
	delete(all, id)
	return nil, nil
}

func refuse(bad bool, format string, args ...any) error {
	if bad {
		return fmt.Errorf(format, args...)
	}
	return nil
}

// place puts what names no VPC in the default one.
func (c *Controller) place(vpc *ref) error {
	vpc.ID = cmp.Or(vpc.ID, c.defaultVPC())
	return refuse(c.vpcs[vpc.ID] == nil, "there is no VPC %d", vpc.ID)
}

func checkTenant(tenant ref) error { return refuse(tenant.ID != TenantID, "tenant is invalid") }

func checkSites(sites ...ref) error {
	return refuse(len(sites) != 1 || sites[0].ID != SiteID, "site is invalid")
}
