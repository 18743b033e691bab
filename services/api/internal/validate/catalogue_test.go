package validate

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

const named = "hostType: small, image: {name: debian}"

// offer puts one of the operator's Images in the catalogue.
func (w *world) offer(name, url string, changes ...func(*api.ImageSpec)) {
	i := &api.CatalogImage{Spec: api.ImageSpec{URL: url, Checksum: checksum, Architecture: "x86_64", User: "debian"}}
	i.Metadata = api.Metadata{Tenant: api.Fleet, Name: name}
	for _, change := range changes {
		change(&i.Spec)
	}
	w.Catalog.Put(i)
}

func (w *world) addHost(name, hostType, architecture string) {
	h := &api.Host{Status: api.HostStatus{HostType: hostType}}
	h.Metadata = api.Metadata{Tenant: api.Fleet, Name: name, Labels: map[string]string{"metalbus.io/cpu-arch": architecture}}
	w.Catalog.Put(h)
}

func (w *world) installOn(instance, host string) {
	status := &w.instance(instance).Status
	status.Host, status.Install = &api.HostRef{Name: host}, &api.Install{}
}

// sendBack reads an instance, changes it and applies it.
func (w *world) sendBack(name string, change func(*api.InstanceSpec)) Decision {
	spec := w.instance(name).Spec
	spec.Image = new(*spec.Image)
	change(&spec)
	return w.apply("instance "+name, encode(w.t, map[string]any{"spec": spec}))
}

func TestAnEditOfAnImageReachesOnlyAnInstallThatAsksByNameAgain(t *testing.T) {
	w := newWorld(t)
	w.offer("debian", "http://os.example/1")
	w.must("instance a", "spec: {"+named+"}")
	first := &api.Image{Name: "debian", Tenant: api.Fleet, URL: "http://os.example/1", Checksum: checksum, Architecture: "x86_64", User: "debian"}
	require.Equal(t, first, w.instance("a").Spec.Image)
	w.installOn("a", "h1")
	w.offer("debian", "http://os.example/2")

	assert.Equal(t, events.ResultUnchanged, w.must("instance a", "spec: {"+named+"}").Result)
	again := w.sendBack("a", func(s *api.InstanceSpec) { s.ReinstallTrigger = 1 })
	assert.Equal(t, first, w.instance("a").Spec.Image)
	require.Len(t, again.Warnings, 1)
	assert.Contains(t, again.Warnings[0].Message, "has changed")

	w.must("instance a", "spec: {"+named+", reinstallTrigger: 2}")
	assert.Equal(t, "http://os.example/2", w.instance("a").Spec.Image.URL)
}

func TestAnotherImagesNameNeedsAReinstallAndReplacesWhatWasRecorded(t *testing.T) {
	w := newWorld(t)
	w.offer("debian", "http://os.example/debian")
	w.offer("fedora", "http://os.example/fedora")
	w.must("instance a", "spec: {"+named+"}")
	w.installOn("a", "h1")

	assert.Equal(t, []string{"spec.image.name Immutable"}, faults(w.sendBack("a", func(s *api.InstanceSpec) { s.Image.Name = "fedora" })))
	assert.Empty(t, w.sendBack("a", func(s *api.InstanceSpec) { s.Image.Name, s.ReinstallTrigger = "fedora", 1 }).Problems)
	assert.Equal(t, "http://os.example/fedora", w.instance("a").Spec.Image.URL)
}

func TestOnlyTheOperatorsImagesMayLieOutsideThePrefixes(t *testing.T) {
	w := newWorld(t)
	w.ImagePrefixes = []string{"http://open.example/"}
	w.offer("debian", "http://closed.example/a")
	w.must("instance a", "spec: {"+named+"}")
	assert.Empty(t, w.sendBack("a", func(s *api.InstanceSpec) { s.ReinstallTrigger = 1 }).Problems)

	other := "url: 'http://closed.example/b', checksum: " + checksum
	assert.Equal(t, []string{"spec.url Forbidden"}, faults(w.apply("image mine", "spec: {"+other+"}")))
	assert.Equal(t, []string{"spec.image.url Forbidden"}, faults(w.apply("instance b", "spec: {hostType: small, image: {tenant: fleet, "+other+"}}")))
	assert.Equal(t, []string{"spec.image Invalid"}, faults(w.apply("instance b", "spec: {hostType: small, image: {name: debian, tenant: fleet, "+other+"}}")))
	assert.NotEmpty(t, w.sendBack("a", func(s *api.InstanceSpec) { s.Image.URL, s.ReinstallTrigger = "http://closed.example/b", 2 }).Problems)

	w.must("image debian", "spec: {url: 'http://open.example/mine', checksum: "+checksum+"}")
	w.must("instance c", "spec: {"+named+"}")
	assert.Equal(t, "http://open.example/mine", w.instance("c").Spec.Image.URL, "a tenant's own name wins")
	w.ImagePrefixes = nil
	assert.Equal(t, []string{"spec.image.url Forbidden"}, faults(w.sendBack("c", func(s *api.InstanceSpec) { s.ReinstallTrigger = 1 })))
}

func TestAPoolsMembersGetTheImageThatThePoolRecorded(t *testing.T) {
	w := newWorld(t)
	w.ImagePrefixes = nil
	w.offer("debian", "http://os.example/1")
	const manifest = "spec: {hostSets: [{hostType: small, replicas: 1}], instance: {image: {name: debian}}}"
	pool := w.must("instancepool p", manifest).Object.(*api.InstancePool)
	w.offer("debian", "http://os.example/2")
	assert.Equal(t, events.ResultUnchanged, w.must("instancepool p", manifest).Result)

	member := &api.Instance{Spec: pool.Spec.Instance}
	member.Metadata.Owner, member.Spec.HostType, w.operator = new(resource.RefOf(pool)), "small", true
	w.must("instance p-1", encode(t, member))
	assert.Equal(t, "http://os.example/1", w.instance("p-1").Spec.Image.URL)
}

func TestUnknownNamesListTheRealOnesAndADeprecatedImageWarns(t *testing.T) {
	w := newWorld(t)
	w.offer("debian", "http://os.example/1", func(s *api.ImageSpec) { s.Deprecated = true })
	w.addHost("h2", "small", "")
	w.must("hosttype large", "spec: {}")

	assert.Equal(t, `spec.image.name: there is no Image "debain" (there are: debian)`,
		w.apply("instance a", "spec: {hostType: small, image: {name: debain}}").Problems[0].Error())
	warnings := w.must("instance a", "spec: {hostType: smal, image: {name: debian}}").Warnings
	require.Len(t, warnings, 2)
	assert.Contains(t, warnings[0].Message, "there are: large, small")
	assert.Equal(t, events.CodeDeprecated, warnings[1].Code)
}

func TestAnImageIsRefusedWhereNoHostCouldStartIt(t *testing.T) {
	w := newWorld(t)
	w.offer("debian", "http://os.example/1")
	w.offer("arm", "http://os.example/2", func(s *api.ImageSpec) { s.Architecture = "aarch64" })
	w.must("hosttype stated", "spec: {architecture: arm64}")
	for _, h := range [][3]string{{"h2", "found", "aarch64"}, {"h3", "mixed", "aarch64"}, {"h4", "mixed", "x86_64"}, {"h5", "unknown", ""}} {
		w.addHost(h[0], h[1], h[2])
	}
	for hostType, want := range map[string][]string{"stated": {"spec.image Invalid"}, "found": {"spec.image Invalid"}, "mixed": {}, "unknown": {}} {
		assert.Equal(t, want, faults(w.apply("instance "+hostType, "spec: {hostType: "+hostType+", image: {name: debian}}")), hostType)
	}

	w.installOn("mixed", "h4")
	assert.Equal(t, []string{"spec.image Invalid"}, faults(w.apply("instance mixed", "spec: {hostType: mixed, image: {name: arm}, reinstallTrigger: 1}")))
	w.addHost("h2", "found", "x86_64")
	w.must("instance found", "spec: {hostType: found, image: {name: debian}}")
}

func TestRootDeviceIsPlainAndCannotChangeOnceThereIsAHost(t *testing.T) {
	w := newWorld(t)
	for given, want := range map[string]string{
		"{}": "spec.rootDevice Required", "{serial: 's!= x'}": "spec.rootDevice.serial Invalid",
		"{name: sda}": "spec.rootDevice.name Invalid", "{minSizeGiB: -1}": "spec.rootDevice.minSizeGiB Invalid",
	} {
		assert.Equal(t, []string{want}, faults(w.apply("instance a", "spec: {"+imaged+", rootDevice: "+given+"}")))
	}
	w.must("instance a", "spec: {"+imaged+", rootDevice: {serial: A}}")
	w.must("instance a", "spec: {"+imaged+", rootDevice: {serial: B}}")
	w.installOn("a", "h1")
	assert.Equal(t, []string{"spec.rootDevice Immutable"}, faults(w.apply("instance a", "spec: {"+imaged+", rootDevice: {serial: A}, reinstallTrigger: 1}")))

	ofHost := func(spec string) *api.RootDevice {
		return w.must("host h1", "spec: "+spec).Object.(*api.Host).Spec.RootDevice
	}
	ofHost("{rootDevice: {serial: A}}")
	assert.Equal(t, &api.RootDevice{Serial: "A"}, ofHost("{cordoned: true}"))
	assert.Nil(t, ofHost("{rootDevice: null}"))
}
