package pools

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/pkg/api"
)

// membersOf makes members of type small, oldest first, from their phases, "protected" or "failed-reinstall".
func membersOf(words string) (members []*api.Instance) {
	for n, word := range strings.Fields(words) {
		i := &api.Instance{Spec: api.InstanceSpec{HostType: "small", DeletionProtection: new(word == "protected")}}
		i.Metadata.Name, i.Metadata.CreatedAt, i.Status.Phase = string(rune('a'+n)), time.Unix(int64(n), 0), api.Phase(word)
		i.Metadata.Owner = &api.OwnerRef{UID: "pool"}
		if word == "failed-reinstall" {
			i.Status.Phase, i.Status.Install = api.PhaseFailed, &api.Install{Reinstall: true}
		}
		members = append(members, i)
	}
	return members
}

func TestWhichMembersComeAndGo(t *testing.T) {
	for name, c := range map[string]struct {
		small, large         int
		members, add, remove string
	}{
		"at its size":                    {2, 0, "Ready Pending", "", ""},
		"each set is filled":             {2, 1, "Ready", "small large", ""},
		"the newest go":                  {1, 0, "Ready Stopped Ready", "", "cb"},
		"the unready go before them":     {1, 0, "Failed Pending Provisioning Ready Ready", "", "abce"},
		"a restart is no reason to go":   {2, 0, "Stopping Starting Ready", "", "c"},
		"a failed reinstall is":          {1, 0, "failed-reinstall Ready Pending Ready", "", "cad"},
		"a type that is not wanted goes": {0, 1, "Ready", "large", "a"},
		"the protected fill the places":  {1, 0, "Ready protected", "", "a"},
		"and stay when there are none":   {0, 0, "protected Ready", "", "b"},
	} {
		members, count := membersOf(c.members), headcount{}
		for _, member := range members {
			count[standingOf(member)]++
		}
		lacking := count.lacking([]api.HostSet{{HostType: "small", Replicas: c.small}, {HostType: "large", Replicas: c.large}})
		add := slices.Concat(slices.Repeat([]string{"small"}, max(lacking["small"], 0)), slices.Repeat([]string{"large"}, lacking["large"]))
		removed := ""
		for _, i := range surplus(members, lacking) {
			removed += i.Metadata.Name
		}
		assert.Equal(t, [2]string{c.add, c.remove}, [2]string{strings.Join(add, " "), removed}, name)
	}
}

func TestBackOffDoublesUpToItsBound(t *testing.T) {
	for failures, want := range map[int]time.Duration{0: time.Second, 3: 8 * time.Second, 11: lastBackOff, 1000: lastBackOff} {
		assert.Equal(t, want, backOff(failures))
	}
}
