package kinds

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

var _ = describe(Descriptor[*api.HostType]{
	Scope:      Operator,
	SharedWith: everyone[*api.HostType],
	Example:    `{description: General purpose, cpus: 64, memory: 256 GiB, disks: [2 x 960 GB NVMe], architecture: x86_64}`,
	Validate:   (*Review).hostTypeSpec,
	Columns: func(t *api.HostType) []Column {
		cpus := ""
		if t.Spec.CPUs > 0 {
			cpus = strconv.Itoa(t.Spec.CPUs)
		}
		return []Column{
			{"Architecture", t.Spec.Architecture}, {"CPUs", cpus}, {"Memory", t.Spec.Memory}, {"Disks", strings.Join(t.Spec.Disks, ", ")},
			{"Accelerators", strings.Join(t.Spec.Accelerators, ", ")}, {"Description", t.Spec.Description},
		}
	},
})

const (
	maxCPUs    = 1 << 16
	maxDiskGiB = 1 << 24
)

var (
	deviceName = regexp.MustCompile(`^/dev/([a-z0-9]+|disk/by-path/[A-Za-z0-9._:+-]+)$`)
	// Ironic would read other signs as the operators of an expression.
	deviceText = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9 ._:/+()#-]*$`)
)

func (r *Review) hostTypeSpec(next, _ *api.HostType) {
	spec := &next.Spec
	r.text("spec.description", spec.Description, maxDescription)
	r.between("spec.cpus", int64(spec.CPUs), 0, maxCPUs)
	r.text("spec.memory", spec.Memory, maxDescription)
	r.descriptions("spec.disks", spec.Disks)
	r.descriptions("spec.accelerators", spec.Accelerators)
	r.architecture("spec.architecture", &spec.Architecture)
	r.rootDevice("spec.rootDevice", spec.RootDevice)
}

func (r *Review) descriptions(list string, lines []string) {
	if r.atMost(list, len(lines), MaxPairs) {
		for i, line := range lines {
			r.required(problem.Item(list, i), line)
			r.text(problem.Item(list, i), line, maxDescription)
		}
	}
}

func (r *Review) architecture(field string, name *string) {
	if *name = resource.Architecture(*name); *name != "" {
		oneOf(r, field, *name, "x86_64", "aarch64", "ppc64le", "riscv64", "s390x")
	}
}

func (r *Review) rootDevice(path string, d *api.RootDevice) {
	if d == nil {
		return
	}
	if *d == (api.RootDevice{}) {
		r.Add(path, events.CodeRequired, "needs one of: name, serial, wwn, model, minSizeGiB, rotational")
	}
	check := func(field, text string, form *regexp.Regexp, want string) {
		if r.text(path+field, text, maxDescription); text != "" && !r.Has(path+field) && !form.MatchString(text) {
			r.Add(path+field, events.CodeInvalid, "must be %s", want)
		}
	}
	const plain = "letters, digits, blanks and ._:/+()#-, with a letter or digit first"
	check(".name", d.Name, deviceName, "a link under /dev/disk/by-path/, or a name such as /dev/sda")
	check(".serial", d.Serial, deviceText, plain)
	check(".wwn", d.WWN, deviceText, plain)
	check(".model", d.Model, deviceText, plain)
	r.between(path+".minSizeGiB", int64(d.MinSizeGiB), 0, maxDiskGiB)
}

// hostRootDevice keeps the stored one if spec.rootDevice is omitted; null clears it.
func (r *Review) hostRootDevice(next **api.RootDevice, stored *api.RootDevice) {
	if *next == nil && !r.Given.Object("spec").IsNull("rootDevice") {
		*next = stored
	}
	r.rootDevice("spec.rootDevice", *next)
}

// warnOfUnknownType does not refuse, since hosts of the type may yet be enrolled.
func (r *Review) warnOfUnknownType(field, hostType string) {
	// The name of a HostType that describes hosts need not be their type.
	types, described := r.Catalog.HostTypes(), map[string]bool{}
	if slices.Contains(types, hostType) {
		return
	}
	for _, t := range types {
		described[resource.HostTypeName(t)] = true
	}
	for _, name := range r.Catalog.Names(api.Fleet, api.KindOf(&api.HostType{})) {
		if !described[name] {
			types = append(types, name)
		}
	}
	if len(types) > 0 && !slices.Contains(types, hostType) {
		r.Warnings.Add(field, events.CodeNotFound, "there is no host of the type %s (%s)", problem.Shown(hostType), thereAre(types))
	}
}

// runsOn refuses an image that the hosts of one of the types could not start. Where
// only some of them could, the scheduler picks among those.
func (r *Review) runsOn(path string, image *api.Image, hostTypes ...string) {
	if image == nil || image.Architecture == "" {
		return
	}
	for _, name := range hostTypes {
		has := slices.Sorted(maps.Keys(r.Catalog.Architectures(name)))
		if t, known := r.Catalog.Lookup(resource.KeyFor[*api.HostType](api.Fleet, resource.HostTypeName(name))).(*api.HostType); known && t.Spec.Architecture != "" {
			has = []string{t.Spec.Architecture}
		}
		if len(has) > 0 && !slices.ContainsFunc(has, func(host string) bool { return resource.Runs(host, image.Architecture) }) {
			r.Add(path, events.CodeInvalid, "is for %s, and hosts of the type %s are %s", image.Architecture, name, strings.Join(has, " or "))
		}
	}
}

// runsOnOwnHost refuses a reinstall that would leave a host with a system that it cannot start.
func (r *Review) runsOnOwnHost(image *api.Image, ref *api.HostRef) {
	if image == nil || ref == nil {
		return
	}
	if h, known := r.Catalog.Lookup(resource.KeyFor[*api.Host](api.Fleet, ref.Name)).(*api.Host); known && !resource.Runs(resource.ArchitectureOf(h), image.Architecture) {
		r.Add("spec.image", events.CodeInvalid, "is for %s, and the instance's host is %s", image.Architecture, resource.ArchitectureOf(h))
	}
}
