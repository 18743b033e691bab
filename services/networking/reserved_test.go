package networking

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

func TestATenantIsToldToLeaveAReservedRangeAndNothingOfTheCluster(t *testing.T) {
	var told *obstacle
	require.ErrorAs(t, managerFailed(fmt.Errorf("%w: service subnet 10.96.0.0/16", fabric.ErrRangeReserved), "build the subnet"), &told)
	require.Contains(t, told.message, "another spec.ipv4CIDR")
	require.NotContains(t, told.message, "10.96")
}
