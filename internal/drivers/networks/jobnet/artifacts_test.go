package jobnet

import (
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/testkit/alloctest"
)

const someLease = `{"mac_address": "52:54:00:00:00:01", "ip_address": "10.0.0.2", "mark": `

func readLeases(artifacts []byte) (leases []Lease, err error) {
	if failure := jobs.Artifacts(artifacts).Decode("leases", &leases); failure != nil {
		return nil, failure
	}
	return leases, checkLeases(leases)
}

func FuzzArtifacts(f *testing.F) {
	for _, seed := range []string{
		`{"leases": [` + someLease + `1700000000}, ` + someLease + `{"a": ["b"]}}], "metalbus_done": "token"}`,
		`{"leases": [null, {"mac_address": 1}]}`, `{"leases": null}`, `"$hidden due to Ansible no_log flag$"`, `[]`, ``,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, artifacts []byte) {
		var leases []Lease
		if failure := jobs.Artifacts(artifacts).Decode("leases", &leases); failure != nil {
			require.Contains(t, []jobs.Reason{jobs.ArtifactsMissing, jobs.ArtifactsHidden, jobs.ArtifactsMalformed}, failure.Reason)
			require.Equal(t, (&jobs.Failure{Reason: failure.Reason}).Summary(), failure.Summary(), "a tenant sees nothing of the artifacts")
			require.LessOrEqual(t, len(failure.Detail), 4000)
			return
		}
		require.NotNil(t, leases, "only an empty list means that there are none")
		if checkLeases(leases) != nil {
			return
		}
		for _, l := range leases {
			_, err := net.ParseMAC(l.MAC)
			require.NoError(t, err)
			require.NotEmpty(t, fmt.Sprint(l.Mark))
		}
		encoded, err := json.Marshal(map[string]any{"leases": leases})
		require.NoError(t, err)
		again, err := readLeases(encoded)
		require.NoError(t, err)
		require.Equal(t, leases, again, "an unchanged lease keeps its mark")
	})
}

type costly struct{ name, leases, want string }

func (c costly) refuse(t testing.TB) {
	_, err := readLeases([]byte(`{"leases": ` + c.leases + `}`))
	require.ErrorContains(t, err, c.want)
}

func costlyArtifacts() []costly {
	return []costly{
		{"oversized", `"` + strings.Repeat("x", jobs.MaxArtifactBytes) + `"`, "more than 8 MiB"},
		{"too many values", "[" + strings.Repeat("{},", 1_000_000) + "{}]", "250,000 values"},
		{"nested", strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000), "nested too deeply"},
		{"long mark", "[" + someLease + `"` + strings.Repeat("x", 10_000) + `"}]`, "item 0 has a mark of more than"},
	}
}

func TestCostlyArtifactsAreRefusedInBoundedMemory(t *testing.T) {
	for _, c := range costlyArtifacts() {
		t.Run(c.name, func(t *testing.T) { alloctest.AtMost(t, 32, func() { c.refuse(t) }) })
	}
}

func BenchmarkRefuseArtifacts(b *testing.B) {
	for _, c := range append(costlyArtifacts(),
		costly{"faults under the limit", "[" + strings.Repeat("0,", 249_000) + "0]", "cannot unmarshal"},
		costly{"fault in the last lease", "[" + strings.Repeat(someLease+"1},", 80_000) + "{}]", "item 80000 needs"},
	) {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				c.refuse(b)
			}
		})
	}
}
