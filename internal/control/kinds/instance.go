package kinds

import (
	"cmp"
	"reflect"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/pkg/api"
)

var _ = describe(Descriptor[*api.Instance]{
	Scope:        Tenants,
	Example:      "{hostType: small, template: noop}",
	DefaultQuota: 10,
	// Networking makes something for nearly every instance, so this saves it a write.
	HeldBy:   []string{service.Networking},
	Validate: (*Review).instance,
	ValidateDeletion: func(r *Review, stored *api.Instance) {
		if stored != nil && isProtected(stored) {
			r.Add("spec.deletionProtection", events.CodeForbidden, "%s is protected from deletion: set deletionProtection to false first", r.Target)
		}
	},
	Protected: isProtected,
	Columns: func(i *api.Instance) []Column {
		return []Column{
			{"Type", i.Spec.HostType}, {"Host", cmp.Or(i.Status.Host, &api.HostRef{}).Name}, {"Power", string(i.Status.Power)},
			{"Health", health(i.Status.Condition(api.ConditionHealthy))}, {"Address", i.Status.PrimaryAddress}, {"External", i.Status.ExternalAddress},
		}
	},
	SecretFields: []string{"spec.userData", "spec.networkData"},
	Digests:      func(i *api.Instance) []string { return driveDigests(&i.Spec) },
	SecretRefs:   func(i *api.Instance) []api.SecretKeyRef { return driveRefs(&i.Spec) },
	ExpiresAt:    func(i *api.Instance) *time.Time { return i.Spec.ExpiresAt },
})

const (
	// maxHostType is the length of a resource class in Ironic.
	maxHostType       = 80
	maxParameterBytes = 16 << 10
)

// isProtected is false until an adoption has succeeded, since a deletion erases nothing until then.
func isProtected(i *api.Instance) bool {
	return resource.IsSet(i.Spec.DeletionProtection) && !resource.Adopting(i)
}

func (r *Review) instance(next, stored *api.Instance) {
	spec, was := &next.Spec, &api.InstanceSpec{}
	if stored != nil {
		was = &stored.Spec
	}
	if r.adoption(next, stored); r.Has("spec.adopt") || r.Has("spec.adopt.host") {
		return
	}
	r.hostType("spec.hostType", spec.HostType)
	if owner := next.Metadata.Owner; owner != nil {
		if pool, known := referenced[*api.InstancePool](r, owner.Name); known && pool.Metadata.UID == owner.UID {
			r.poolImage = pool.Spec.Instance.Image
		}
	}
	r.attachmentsGiven(spec, stored)
	r.externalAddressGiven(was)
	r.instanceSpec("spec", spec, was)
	if !reflect.DeepEqual(spec.Image, was.Image) {
		r.runsOn("spec.image", spec.Image, spec.HostType)
	}
	r.rescue(spec, stored)
	r.adoptedSpec(spec, stored)
	r.expiry(&spec.ExpiresAt, was.ExpiresAt)
	r.notBoth(spec.ExpiresAt != nil, spec.DeletionProtection)
	if stored != nil {
		r.instanceUpdate(spec, stored)
	}
	// A pool's new member is not checked again: an earlier release may have accepted the pool.
	if stored != nil || next.Metadata.Owner == nil {
		r.takesEffect("spec", spec, was)
	}
}

func (r *Review) instanceUpdate(spec *api.InstanceSpec, stored *api.Instance) {
	was := &stored.Spec
	fixed := func(field string, next, stored any, since string) {
		if !reflect.DeepEqual(next, stored) {
			r.Add(field, events.CodeImmutable, "cannot change%s: leave it as it is, or create another instance beside this one", since)
		}
	}
	const withHost = " once the instance has a host"
	fixed("spec.hostType", spec.HostType, was.HostType, "")
	if stored.Status.Host != nil || stored.Status.NextHost != nil {
		fixed("spec.hostSelector", spec.HostSelector, was.HostSelector, withHost)
	}
	r.changedAttachments(spec, stored)
	r.replacement(spec, stored)
	if stored.Status.Host != nil && !awaitsFirstInstall(stored) {
		fixed("spec.rootDevice", spec.RootDevice, was.RootDevice, withHost)
	}
	if spec.ReinstallTrigger > was.ReinstallTrigger && !r.Has("spec.image") {
		r.runsOnOwnHost(spec.Image, stored.Status.Host)
	}
	switch raised := spec.ReinstallTrigger > was.ReinstallTrigger; {
	case raised && resource.IsSet(spec.DeletionProtection):
		r.Add("spec.reinstallTrigger", events.CodeForbidden, "a reinstall erases the root disk, which deletionProtection forbids: set that to false first")
	case !raised && !awaitsFirstInstall(stored) && (stored.Status.Install != nil || stored.Status.Host != nil):
		r.sameInstall(spec, was)
	}
}

// instanceSpec covers what an instance and a pool's members have in common.
func (r *Review) instanceSpec(path string, spec, was *api.InstanceSpec) {
	if path != "spec" && (spec.Adopt != nil || spec.ReplaceTrigger != 0) {
		r.Add(path, events.CodeInvalid, "adopt and replaceTrigger are for one instance: leave them out")
	}
	r.selector(path+".hostSelector", spec.HostSelector)
	if spec.Template != "" && spec.Template != was.Template {
		oneOf(r, path+".template", spec.Template, append([]string{api.TemplateNoop}, r.Templates...)...)
	}
	r.Keys(path+".templateParameters", spec.TemplateParameters)
	if Size(spec.TemplateParameters) > maxParameterBytes {
		r.Add(path+".templateParameters", events.CodeTooLarge, "is larger than 16 KiB")
	}
	if spec.Image != nil {
		r.instanceImage(path+".image", spec.Image, was.Image, spec.ReinstallTrigger > was.ReinstallTrigger)
	} else if spec.Template == "" && !installsNothing(spec) {
		r.Add(path+".image", events.CodeRequired, "is required, unless a template such as %s is given", api.TemplateNoop)
	}
	r.rootDevice(path+".rootDevice", spec.RootDevice)
	r.sshKeys(path+".sshKeys", spec.SSHKeys)
	r.configDriveData(path, spec, was)
	r.attachments(path+".networkAttachments", spec, was)

	spec.RunStrategy = cmp.Or(spec.RunStrategy, was.RunStrategy, api.RunAlways)
	oneOf(r, path+".runStrategy", spec.RunStrategy, api.RunAlways, api.RunHalted)
	keepFlag(&spec.DeletionProtection, was.DeletionProtection)
	r.trigger(path+".restartTrigger", &spec.RestartTrigger, was.RestartTrigger)
	r.trigger(path+".forceOffTrigger", &spec.ForceOffTrigger, was.ForceOffTrigger)
	r.trigger(path+".replaceTrigger", &spec.ReplaceTrigger, was.ReplaceTrigger)
	r.trigger(path+".reinstallTrigger", &spec.ReinstallTrigger, was.ReinstallTrigger)
}

func (r *Review) hostType(field, hostType string) {
	r.required(field, hostType)
	r.text(field, hostType, maxHostType)
	r.warnOfUnknownType(field, hostType)
}

func (r *Review) notBoth(expires bool, protection *bool) {
	if expires && resource.IsSet(protection) {
		r.Add("spec.expiresAt", events.CodeInvalid, "cannot be combined with deletionProtection: set that to false, or expiresAt to null")
	}
}

// sameInstall refuses a change to what is on the disk and the config drive.
func (r *Review) sameInstall(spec, was *api.InstanceSpec) {
	same := func(field string, next, stored any) {
		if !reflect.DeepEqual(next, stored) {
			r.Add(field, events.CodeImmutable, "can change only with a reinstall, which erases the root disk: raise spec.reinstallTrigger above %d with it", was.ReinstallTrigger)
		}
	}
	if spec.Image == nil || was.Image == nil {
		same("spec.image", spec.Image, was.Image)
	} else if spec.Image.Name != was.Image.Name {
		same("spec.image.name", spec.Image.Name, was.Image.Name)
	} else {
		same("spec.image.architecture", spec.Image.Architecture, was.Image.Architecture)
		same("spec.image.url", spec.Image.URL, was.Image.URL)
		same("spec.image.checksum", spec.Image.Checksum, was.Image.Checksum)
		same("spec.image.checksumType", spec.Image.ChecksumType, was.Image.ChecksumType)
		same("spec.image.format", spec.Image.Format, was.Image.Format)
	}
	same("spec.template", spec.Template, was.Template)
	same("spec.templateParameters", spec.TemplateParameters, was.TemplateParameters)
	same("spec.sshKeys", spec.SSHKeys, was.SSHKeys)
	same("spec.userData", spec.UserDataDigest, was.UserDataDigest)
	same("spec.networkData", spec.NetworkDataDigest, was.NetworkDataDigest)
	same("spec.userDataSecret", spec.UserDataSecret, was.UserDataSecret)
	same("spec.networkDataSecret", spec.NetworkDataSecret, was.NetworkDataSecret)
}
