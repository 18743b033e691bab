package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestImportEndsWellOnceAServerAwaitsAdoptionAndNotBeforeItsBMCIsChecked(t *testing.T) {
	h := &api.Host{Spec: api.HostSpec{Enrol: api.EnrolErase, BMC: &api.BMC{Address: "ipmi://127.0.0.1"}}}
	h.Status.ExternalID, h.Status.Phase = "node", api.PhaseAvailable
	count := func() []any {
		counts, open, stuck := (&enrolments{hosts: map[string]*api.Host{"a": h}, shown: map[string]string{}}).count(false, func(string) {})
		return []any{tally(counts), open, stuck}
	}
	assert.Equal(t, []any{"1 verifying", 1, 0}, count())

	h.Spec.Enrol, h.Status.Stage, h.Status.Enrolment = api.EnrolAdopt, api.StageToAdopt, &api.Enrolment{Digest: resource.IdentityDigest(h)}
	resource.SetCondition(h, api.Condition{Type: api.ConditionEnrolled, Status: api.False, Reason: "AwaitingAdoption"})
	assert.Equal(t, []any{"1 awaiting adoption", 0, 0}, count())

	h.Status.Enrolment.Amending = true
	resource.SetCondition(h, api.Condition{Type: api.ConditionEnrolled, Status: api.False, Reason: "WrongPassword"})
	assert.Equal(t, []any{"1 stuck", 0, 1}, count())
}
