package ironicapi

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

const (
	// latestVersion is the minor number of the newest microversion.
	latestVersion = 115
	// versionHeader names the microversion of a request and its answer.
	versionHeader = "X-OpenStack-Ironic-API-Version"
)

func versionText(minor int) string { return "1." + strconv.Itoa(minor) }

// RequestedVersion is the microversion that a request asks for, if any.
func RequestedVersion(r *http.Request) string {
	if version, ok := strings.CutPrefix(r.Header.Get("OpenStack-API-Version"), "baremetal "); ok {
		return version
	}
	return r.Header.Get(versionHeader)
}

func (s *Server) negotiate(w http.ResponseWriter, r *http.Request) (int, error) {
	newest := versionText(s.opts.MaxVersion)
	w.Header().Set("X-OpenStack-Ironic-API-Minimum-Version", "1.1")
	w.Header().Set("X-OpenStack-Ironic-API-Maximum-Version", newest)
	asked := RequestedVersion(r)
	switch strings.ToLower(asked) {
	case "":
		asked = "1.1"
	case "latest":
		asked = newest
	}
	digits, ok := strings.CutPrefix(asked, "1.")
	minor, err := strconv.Atoi(digits)
	if !ok || err != nil || minor < 1 || minor > s.opts.MaxVersion {
		return 0, &fault{status: http.StatusNotAcceptable, plain: true, text: fmt.Sprintf(
			"Version %s was requested but the minor version is not supported by this service. The supported version range is: [1.1, %s].",
			asked, newest)}
	}
	w.Header().Set(versionHeader, asked)
	return minor, nil
}

func (s *Server) versionDocument(r *http.Request) record {
	return record{
		"id": "v1", "status": "CURRENT", "min_version": "1.1", "version": versionText(s.opts.MaxVersion),
		"links": []record{{"href": "http://" + r.Host + "/v1/", "rel": "self"}},
	}
}

func (s *Server) serveRoot(w http.ResponseWriter, r *http.Request) {
	v := s.versionDocument(r)
	reply(w, http.StatusOK, record{"name": "OpenStack Ironic API", "default_version": v, "versions": []record{v}})
}

func (s *Server) serveV1(w http.ResponseWriter, r *http.Request) {
	if _, err := s.negotiate(w, r); err != nil {
		replyError(w, err)
		return
	}
	v := s.versionDocument(r)
	reply(w, http.StatusOK, record{"id": "v1", "version": v, "links": v["links"]})
}
