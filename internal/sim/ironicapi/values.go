package ironicapi

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"
)

var (
	macPattern      = regexp.MustCompile(`^[0-9a-f]{2}(:[0-9a-f]{2}){5}$`)
	datapathPattern = regexp.MustCompile(`^[0-9a-f]{16}$`)
	namePattern     = regexp.MustCompile(`^[A-Za-z0-9._~-]{1,255}$`)
)

func parseUUID(v any) (any, error) {
	s, _ := v.(string)
	id, err := uuid.Parse(s)
	if err != nil {
		return nil, errors.New("expected a UUID")
	}
	return id.String(), nil
}

func parseName(v any) (any, error) {
	s, _ := v.(string)
	if !namePattern.MatchString(s) || uuid.Validate(s) == nil || s == "detail" {
		return nil, errors.New("invalid name")
	}
	return s, nil
}

func parseMAC(v any) (any, error) {
	s, _ := v.(string)
	if s = strings.ToLower(s); !macPattern.MatchString(s) {
		return nil, errors.New("expected a valid MAC address")
	}
	return s, nil
}

func parseObject(v any) (any, error) {
	if _, ok := v.(map[string]any); !ok {
		return nil, errors.New("expected an object")
	}
	return v, nil
}

func parseBool(v any) (any, error) {
	switch strings.ToLower(fmt.Sprint(v)) {
	case "1", "t", "true", "on", "y", "yes":
		return true, nil
	case "0", "f", "false", "off", "n", "no":
		return false, nil
	}
	return nil, errors.New("expected a boolean")
}

func text(limit int) func(any) (any, error) {
	return func(v any) (any, error) {
		if s, ok := v.(string); !ok || len(s) > limit {
			return nil, fmt.Errorf("expected a string of at most %d characters", limit)
		}
		return v, nil
	}
}

func oneOf(enabled ...string) func(any) (any, error) {
	return func(v any) (any, error) {
		if s, _ := v.(string); !slices.Contains(enabled, s) {
			return nil, fmt.Errorf("only these are enabled: %s", strings.Join(enabled, ", "))
		}
		return v, nil
	}
}

// parseLink checks a local_link_connection.
func parseLink(v any) (any, error) {
	if _, err := parseObject(v); err != nil {
		return nil, err
	}
	link := record(v.(map[string]any))
	for key := range link {
		if !slices.Contains([]string{"switch_id", "port_id", "switch_info", "hostname", "network_type"}, key) {
			return nil, fmt.Errorf("'%s' was unexpected", key)
		}
	}
	id := strings.ToLower(link.text("switch_id"))
	switch {
	case len(link) == 0 || link.text("network_type") == "unmanaged":
		return v, nil
	case link.text("port_id") == "":
		return nil, errors.New("'port_id' is a required property")
	case id == "" && link.text("hostname") != "":
		return v, nil
	case !macPattern.MatchString(id) && !datapathPattern.MatchString(id):
		return nil, errors.New("switch_id must be a MAC address or an OpenFlow datapath ID")
	}
	return link.with("switch_id", id), nil
}
