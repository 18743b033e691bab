package enrol

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/gophercloud/gophercloud/v2"
	"golang.org/x/sync/errgroup"

	"github.com/metalbus/metalbus/internal/sim/hardware"
)

const (
	// microversion is the first with names for ports.
	microversion = "1.88"
	atOnce       = 8
	patience     = 3 * time.Minute
)

// In brings each machine's node into the Ironic at url, and a new one as far
// as available. It leaves a node that is in use as it is, and is safe to repeat.
func (r Rack) In(ctx context.Context, url string, machines []hardware.Machine) error {
	e := enrolment{Rack: r, client: &gophercloud.ServiceClient{
		ProviderClient: &gophercloud.ProviderClient{HTTPClient: http.Client{Timeout: time.Minute}},
		Endpoint:       strings.TrimSuffix(strings.TrimRight(url, "/"), "/v1") + "/v1/",
		Type:           "baremetal", Microversion: microversion,
	}}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, m := range machines {
		group.Go(func() error {
			if err := e.enrol(ctx, &m); err != nil {
				return fmt.Errorf("enrol %s in the Ironic at %s, which needs API %s, fake-hardware with redfish, and no authentication: %w",
					m.Name, url, microversion, err)
			}
			return nil
		})
	}
	return group.Wait()
}

type enrolment struct {
	Rack
	client *gophercloud.ServiceClient
}

type node struct {
	Name       string `json:"name"`
	State      string `json:"provision_state"`
	Fault      string `json:"fault"`
	LastError  string `json:"last_error"`
	Instance   string `json:"instance_uuid"`
	Extra      object `json:"extra"`
	DriverInfo object `json:"driver_info"`
}

var errNotYet = errors.New("the node has not become available")

func (e enrolment) enrol(ctx context.Context, m *hardware.Machine) error {
	pace := backoff.NewExponentialBackOff()
	pace.InitialInterval, pace.MaxInterval = 50*time.Millisecond, time.Second
	verified := false
	_, err := backoff.Retry(ctx, func() (none struct{}, err error) {
		err = e.step(ctx, m, &verified)
		if err == nil || errors.Is(err, errNotYet) || gophercloud.ResponseCodeIs(err, http.StatusConflict) {
			return none, err
		}
		return none, backoff.Permanent(err)
	}, backoff.WithBackOff(pace), backoff.WithMaxElapsedTime(patience))
	return err
}

// step does the next thing that m's node lacks, and gives nil if there is none.
func (e enrolment) step(ctx context.Context, m *hardware.Machine, verified *bool) error {
	path := "nodes/" + e.NodeID(m.Name)
	var n node
	err := e.call(ctx, http.MethodGet, path, nil, &n)
	unused := n.Instance == "" && len(n.Extra) == 1
	switch {
	case gophercloud.ResponseCodeIs(err, http.StatusNotFound):
		err = e.create(ctx, m)
	case err != nil:
	case n.DriverInfo["redfish_address"] != e.BMC:
		err = e.call(ctx, http.MethodPatch, path, []object{{"op": "add", "path": "/driver_info/redfish_address", "value": e.BMC}}, nil)
	case n.Fault == "power failure" && !m.BMCLost:
		// Ironic missed the BMC while the rack was stopped, and would look again only in minutes.
		err = e.call(ctx, http.MethodDelete, path+"/maintenance", nil, nil)
	case !unused || !slices.Contains([]string{"enroll", "verifying", "manageable", "cleaning"}, n.State):
		return nil
	case n.State == "enroll" && *verified:
		return fmt.Errorf("it cannot use the BMC at %s, so it must run on this machine: %s", e.BMC, n.LastError)
	case n.State == "enroll":
		if err = e.addPorts(ctx, m, n.Name); err == nil {
			err = e.call(ctx, http.MethodPut, path+"/states/provision", object{"target": "manage"}, nil)
		}
		*verified = err == nil
	case n.State == "manageable":
		err = e.call(ctx, http.MethodPut, path+"/states/provision", object{"target": "provide"}, nil)
	}
	if err == nil {
		return errNotYet
	}
	return err
}

func (e enrolment) create(ctx context.Context, m *hardware.Machine) error {
	body := e.Node(m)
	err := e.call(ctx, http.MethodPost, "nodes", body, nil)
	if gophercloud.ResponseCodeIs(err, http.StatusConflict) {
		body["name"] = m.Name + e.Suffix() // another rack has the plain name
		err = e.call(ctx, http.MethodPost, "nodes", body, nil)
	}
	return err
}

func (e enrolment) addPorts(ctx context.Context, m *hardware.Machine, nodeName string) error {
	type port struct{ Address string }
	var have struct{ Ports []port }
	if err := e.call(ctx, http.MethodGet, "ports?node="+e.NodeID(m.Name), nil, &have); err != nil {
		return err
	}
	for i, body := range e.Ports(m, nodeName) {
		if slices.Contains(have.Ports, port{m.Ports[i].MAC}) {
			continue
		}
		if err := e.call(ctx, http.MethodPost, "ports", body, nil); err != nil {
			return err
		}
	}
	return nil
}

func (e enrolment) call(ctx context.Context, method, path string, body, answer any) error {
	response, err := e.client.Request(ctx, method, e.client.Endpoint+path, &gophercloud.RequestOpts{JSONBody: body, JSONResponse: answer})
	if err != nil {
		return err
	}
	return response.Body.Close()
}
