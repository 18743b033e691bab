package doctor

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/jobs"
	"github.com/metalbus/metalbus/internal/jobs/awxtest"
)

func TestManagerThatRunsJobsIsJudgedByItsTemplatesWithoutALaunch(t *testing.T) {
	c := config.Default()
	c.NetworkManagers = []config.NetworkManager{{Name: "jobs"}}
	found := Managers(t.Context(), c)
	require.Len(t, found, 1)
	assert.Contains(t, found[0].Problem, "set jobs.driver")

	awx := awxtest.Start(t, "/api/v2/")
	c.Jobs = awx.Config()
	for _, action := range jobs.Actions {
		if action != jobs.DeleteNAT {
			awx.Add(awxtest.Usable("metalbus-"+action, awxtest.Confirm))
		}
	}
	found = Managers(t.Context(), c)
	require.Len(t, found, 1)
	assert.Contains(t, found[0].Problem, `"metalbus-delete-nat": the job's template is missing`)

	awx.Add(awxtest.Usable("metalbus-delete-nat", awxtest.Confirm))
	assert.Empty(t, Managers(t.Context(), c))
	assert.Empty(t, awx.Jobs(""))
}
