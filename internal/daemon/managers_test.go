package daemon

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
)

func TestDiscoveredManagerThatRunsJobsIsRefusedWithoutARunner(t *testing.T) {
	c, m := config.Default(), config.NetworkManager{Name: "jobs"}
	assert.ErrorIs(t, checkManager(c, m), jobs.ErrNoRunner)
	c.Jobs.Driver.Driver = "awx"
	assert.NoError(t, checkManager(c, m))
}
