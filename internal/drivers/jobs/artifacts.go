package jobs

import (
	"bytes"
	"encoding/json"
)

// Artifacts is what a playbook published with set_stats. As in AWX, it is a
// JSON object, or a string if it is hidden.
type Artifacts json.RawMessage

// These have room for the leases of 10,000 hosts with four ports each.
const (
	MaxArtifactBytes  = 8 << 20
	maxArtifactValues = 250_000
)

// ByName returns all artifacts.
func (a Artifacts) ByName() (all map[string]json.RawMessage, failure *Failure) {
	switch {
	case len(a) == 0:
	case a[0] == '"':
		return nil, Failed(ArtifactsHidden, "do not publish _ansible_no_log with set_stats")
	case len(a) > MaxArtifactBytes || bytes.Count(a, []byte(",")) > maxArtifactValues:
		return nil, Failed(ArtifactsMalformed, "the artifacts have more than 8 MiB or 250,000 values: publish less")
	case json.Unmarshal(a, &all) != nil:
		return nil, Failed(ArtifactsMalformed, "the artifacts are no object, or are nested too deeply")
	}
	return all, nil
}

// Decode reads one artifact into a pointer.
func (a Artifacts) Decode(name string, into any) *Failure {
	all, failure := a.ByName()
	if failure != nil {
		return failure
	}
	value, ok := all[name]
	if !ok || string(value) == "null" {
		return Failed(ArtifactsMissing, "the playbook must publish %s with set_stats; check too that its hosts are in the inventory", name)
	}
	if err := json.Unmarshal(value, into); err != nil {
		return Failed(ArtifactsMalformed, "%s: %v", name, err)
	}
	return nil
}
