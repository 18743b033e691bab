package api

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/requests"
)

var (
	siteFabric  = fabric.Manager{Name: "site", Role: fabric.RoleFabric}
	otherFabric = fabric.Manager{Name: "other", Role: fabric.RoleFabric}
	k8sManager  = fabric.Manager{Name: "k8s", Role: fabric.RoleK8s}
)

// classesAfterOffer offers the default class as a start with those managers does.
func (s *site) classesAfterOffer(managers ...fabric.Manager) []*api.NetworkClass {
	env := service.Env{Log: s.Log.As(service.API), Logger: zap.NewNop(), Managers: managers}
	offerDefaultClass(s.t.Context(), env, &requests.Handler{})
	return eventlog.List[*api.NetworkClass](s.Log)
}

func TestDefaultClassIsMadeOnceAndStaysDeleted(t *testing.T) {
	s := newSite(t)
	s.stop()
	s.managers = []fabric.Manager{k8sManager, siteFabric}
	s.start()
	class := logtest.Await(t, s.Log, api.Fleet, "default", func(*api.NetworkClass) bool { return true })
	assert.Equal(t, api.NetworkClassSpec{FabricManager: "site", Default: true}, class.Spec)
	assert.Len(t, s.classesAfterOffer(siteFabric), 1)

	s.delete("fleet.networkclass.default")
	finish[*api.NetworkClass](s, api.Fleet, "default")
	assert.Empty(t, s.classesAfterOffer(siteFabric))
}

func TestDefaultClassNeedsExactlyOneFabricManagerAndNoOtherClass(t *testing.T) {
	s := newSite(t)
	for _, managers := range [][]fabric.Manager{nil, {k8sManager}, {siteFabric, otherFabric}} {
		assert.Empty(t, s.classesAfterOffer(managers...), managers)
	}
	logtest.Create(t, s.Log, api.Fleet, "mine", &api.NetworkClass{Spec: api.NetworkClassSpec{FabricManager: "site"}})
	assert.Len(t, s.classesAfterOffer(siteFabric), 1)
}
