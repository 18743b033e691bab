package action

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestRetiringNeverErasesAServerThatAwaitsAdoption(t *testing.T) {
	for _, quarantine := range []*api.Notice{nil, {Reason: resource.ReasonInspectionFailed}} {
		_, err := retire(&api.Host{Status: api.HostStatus{ExternalID: "node", Stage: api.StageToAdopt, Quarantine: quarantine}})
		require.ErrorContains(t, err, "awaits adoption")
	}
}
